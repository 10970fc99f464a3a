"""Hover over findings and tensors."""

import re

import pytest
from lsp_client import Client, covered, position, position_at
from samples import CURED_METER, LEAK, USES_METER

SCRIPT = """\
import torch
net = torch.nn.Linear(4, 2).cuda()
opt = torch.optim.SGD(net.parameters())
for x, y in loader:
    note = '🔥'; out = net(x.cuda())
    loss = torch.nn.functional.mse_loss(out, y)
    loss.backward()
    opt.step()
    opt.zero_grad()
    kept = out.detach().cpu()
    first, second = out, kept
    number = loss.item()
    print(second, number)  # loss
"""


@pytest.mark.parametrize(
    ("at", "words"),
    [
        ("out = net", "`out`: tensor on the GPU, attached to a live graph"),
        ("loss.backward", "attached to a live graph"),
        ("loss.item", "`loss`: scalar tensor on the GPU, attached to a spent graph"),
        ("kept = ", "`kept`: tensor on the CPU, not attached"),
        ("second = ", "`second`: tensor on the CPU, not attached"),
    ],
)
def test_a_tensor_says_what_is_known(client: Client, at: str, words: str) -> None:
    client.open("a.py", SCRIPT)
    hover = client.hover("a.py", position_at(SCRIPT, SCRIPT.index(at) + 1))
    assert words in hover["contents"]["value"]
    assert covered(SCRIPT, hover["range"]) == re.split(r"\W", at)[0]


@pytest.mark.parametrize("at", ["number)", "opt.step", "loss\n", "torch\n", "loader", "  opt.zero"])
def test_other_places_say_nothing(client: Client, at: str) -> None:
    client.open("a.py", SCRIPT)
    assert client.hover("a.py", position_at(SCRIPT, SCRIPT.index(at))) is None
    assert client.hover("a.py", position(999, 999)) is None


def test_a_helpers_parameter_is_known_from_its_callers(client: Client) -> None:
    (client.folder / "train.py").write_text(USES_METER)
    client.open("meter.py", CURED_METER)
    hover = client.hover("meter.py", position_at(CURED_METER, CURED_METER.index("value")))
    assert "attached to a spent graph" in hover["contents"]["value"]


def test_a_finding_explains_its_rule(client: Client) -> None:
    client.open("a.py", LEAK)
    contents = client.hover("a.py", position(5, 14))["contents"]
    assert contents["kind"] == "markdown"
    for words in ["`loss`: scalar tensor", "**TL101 accumulated-graph**", "is summed into", "loss.item()"]:
        assert words in contents["value"]


def test_plain_text_for_a_client_without_markdown(fresh: Client) -> None:
    fresh.initialize({})
    fresh.open("a.py", LEAK)
    contents = fresh.hover("a.py", position(5, 11))["contents"]
    assert contents["kind"] == "plaintext"
    assert contents["value"].startswith("TL101 accumulated-graph\n") and "```" not in contents["value"]


def test_the_users_code_is_never_markup(client: Client) -> None:
    client.open(
        "a.py",
        LEAK.replace("total += loss", "parts = {'```[a](b)<i>': loss}; total += parts['```[a](b)<i>']"),
    )
    text = client.hover("a.py", client.shown("a.py")[0]["range"]["start"])["contents"]["value"]
    before, inside, after = text.split("````")
    assert "[a](b)" in inside and "[a](b)" not in before + after
