"""A small training script to plant things in."""

import textwrap

_SCRIPT = """\
import collections, functools, itertools, numpy, torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Dropout(), nn.Linear(64, 1))
opt = torch.optim.Adam(net.parameters())
kept = []
{before}
for epoch in range({epochs}):
    for step, x in enumerate({batches}):
        loss = net(x).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
{body}
{between}
"""


def script(
    body: str = "",
    before: str = "",
    between: str = "",
    epochs: int = 1,
    batches: str = "torch.rand(60, 8, 16)",
) -> str:
    def indented(text: str, depth: int) -> str:
        return textwrap.indent(textwrap.dedent(text), "    " * depth)

    return _SCRIPT.format(
        before=indented(before, 0),
        epochs=epochs,
        batches=batches,
        body=indented(body, 2),
        between=indented(between, 1),
    )
