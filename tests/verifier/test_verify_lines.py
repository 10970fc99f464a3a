"""A verdict follows from what the statements do. Each `# ask:` gives a rule and the verdict that is due."""

import re
from pathlib import Path

import pytest
from commands import Json, verify_all, write

LOOP = """
import collections, time, torch
from torch import nn
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
kept, total = [], 0
{}
for i, x in enumerate(torch.rand(30, 5, 4)):
    loss = net(x).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    {}
"""


def loop(body: str, before: str = "") -> str:
    return LOOP.format(before, body.replace("\n", "\n    "))


SOURCES = {
    "two_holders_of_one_graph": loop(
        "total += loss  # ask: TL101 confirmed\nkept.append(loss)  # ask: TL102 confirmed"
    ),
    "cured_beside_a_leak": loop("total += loss.item()  # ask: TL101 not-reproduced\nkept.append(loss)"),
    "hidden_from_the_linter": loop("getattr(kept, 'app' + 'end')(loss)  # ask: TL102 confirmed"),
    "helper_that_converts": loop(
        "note(loss)  # ask: TL102 not-reproduced", "def note(value):\n    kept.append(float(value))"
    ),
    "bounded_deque": loop(
        "kept.append(loss)  # ask: TL102 not-reproduced", "kept = collections.deque(maxlen=50)"
    ),
    "trimmed_list": loop("kept.append(loss)  # ask: TL102 not-reproduced\ndel kept[:-20]"),
    "first_few_only": loop("if len(kept) < 5:\n    kept.append(loss)  # ask: TL102 not-reproduced"),
    "short_window": loop("kept.append(loss)  # ask: TL102 not-reproduced\nif i % 4 == 0:\n    kept.clear()"),
    "every_hundredth": loop("if i % 100 == 0:\n    kept.append(loss)  # ask: TL102 confirmed"),
    "dead_branch": loop("if i < 0:\n    kept.append(loss)  # ask: TL102 inconclusive"),
    "one_line_branch": loop("if i >= 0: kept.append(loss)  # ask: TL102 confirmed"),
    "unseen_meter": loop("meter.update(loss)  # ask: TL101 inconclusive", "from elsewhere import meter"),
    "device_scalar": loop("kept.append(loss.detach().cuda())  # ask: TL201 not-reproduced"),
    "device_batch": loop("kept.append(x.cuda() * 2)  # ask: TL201 confirmed"),
    "moved_back": loop("kept.append((x.cuda() * 2).cpu())  # ask: TL201 not-reproduced"),
    "no_measure": loop("kept.append(loss)  # ask: TL204 inconclusive"),
    "deeply_nested": loop(
        "".join(f"{'    ' * i}for _ in range(1):\n" for i in range(12))
        + "    " * 12
        + "x = x + 1\nkept.append(loss)  # ask: TL102 confirmed"
    ),
    "frozen_network": """
        from torch import nn
        import torch
        net = nn.Linear(4, 4)
        for weight in net.parameters():
            weight.requires_grad = False
        total = 0
        for x in torch.rand(30, 5, 4):
            total += net(x).sum()  # ask: TL101 not-reproduced
        """,
    "autograd_off_for_good": """
        import torch
        from transformers import AutoModel
        torch.set_grad_enabled(False)
        net, kept = AutoModel.from_pretrained("name"), []
        for ids in torch.load("ids.pt"):
            kept.append(net(ids).pooler_output)  # ask: TL102 not-reproduced
        """,
    "caller_holds_no_grad": """
        import torch
        def score(net, batches):
            total = 0
            for x in batches:
                total += net(x).sum()  # ask: TL101 not-reproduced
        with torch.no_grad():
            score(torch.nn.Linear(4, 4), torch.rand(30, 5, 4))
        """,
    "summed_then_backward": """
        import torch
        net, total = torch.nn.Linear(4, 4), 0
        for x in torch.rand(30, 5, 4):
            out = net(x)  # ask: TL303 not-reproduced
            total += out.sum()  # ask: TL101 not-reproduced
        mean = total / 30
        mean.backward()
        """,
    "retained_for_a_second_backward": """
        import torch
        net = torch.nn.Linear(4, 4)
        for x in torch.rand(30, 5, 4):
            out = net(x).tanh()
            out.sum().backward(retain_graph=True)  # ask: TL104 not-reproduced
            out.mean().backward()
        """,
    "accumulation": """
        def fit(net, opt, data):
            for i, x in enumerate(data):
                if i % 4 == 0:
                    opt.zero_grad()  # ask: TL302 not-reproduced
                last = i % 4 == 3
                net(x).mean().backward()  # ask: TL301 not-reproduced
                if last:
                    opt.step()
        """,
    "lbfgs": """
        import torch
        net, x = torch.nn.Linear(4, 1), torch.rand(8, 4)
        opt = torch.optim.LBFGS(net.parameters(), max_iter=3)
        for _ in range(8):
            def closure():
                opt.zero_grad()  # ask: TL302 not-reproduced
                loss = net(x).pow(2).mean()
                loss.backward()
                return loss
            opt.step(closure)
        """,
    "no_layer_has_a_mode": """
        import torch
        net = torch.nn.Linear(4, 1)
        with torch.no_grad():
            for x in torch.rand(30, 5, 4):
                print(net(x))  # ask: TL304 not-reproduced
        """,
    "validation_step_of_a_plain_module": """
        import torch
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.body = torch.nn.Linear(4, 2)
            def validation_step(self, batch):
                out = self.body(batch)  # ask: TL303 confirmed
                return out.argmax(1).tolist()
        """,
    "filled_under_an_unknown_condition": """
        def fit(net, opt, data, config):
            kept = []
            for x in data:
                loss, parts = net(x).mean(), []
                opt.zero_grad()
                loss.backward()
                opt.step()
                if config.keeps:
                    parts.append(loss)
                kept.append(parts)  # ask: TL102 confirmed
        """,
    "large_model_of_unknown_shape": """
        import torch
        from torch import nn
        class Big(nn.Module):
            def __init__(self, config):
                super().__init__()
                self.layers = nn.ModuleList(nn.Linear(50_000, 50_000) for _ in range(config.depth))
            def forward(self, x):
                batch, time, width = x.shape
                for layer in self.layers:
                    x = layer(x.view(batch * time, width))
                return {"logits": x}
            def unused(self):
                pass
        def evaluate(config, loader):
            net, kept = Big(config).eval(), []
            for batch in loader:
                if "old" in config.name:
                    if config.strict:
                        return batch.to("cuda")
                    else:
                        return None
                kept.append(net(batch["ids"])["logits"].cpu())  # ask: TL102 confirmed
        """,
}
ASKED = [
    (name, index, *found)
    for name, source in SOURCES.items()
    for index, found in enumerate(re.findall(r"# ask: (\S+) (\S+)", source))
]


@pytest.fixture(scope="module")
def answers(tmp_path_factory: pytest.TempPathFactory) -> dict[str, list[Json]]:
    questions: dict[str, list[str]] = {}
    for name, source in SOURCES.items():
        path: Path = write(tmp_path_factory.mktemp(name) / "job.py", source)
        lines = enumerate(path.read_text().splitlines(), 1)
        questions[name] = [f"{path}:{n}:{line.split()[-2]}" for n, line in lines if "# ask:" in line]
    found = verify_all([question for some in questions.values() for question in some])
    return {name: [found[question] for question in some] for name, some in questions.items()}


@pytest.mark.parametrize(("name", "index", "code", "verdict"), ASKED)
def test_verdict(answers: dict[str, list[Json]], name: str, index: int, code: str, verdict: str) -> None:
    answer = answers[name][index]
    assert answer["verdict"] == verdict, answer
    assert answer["reason"] if verdict == "inconclusive" else "stand-ins" in answer["summary"]


def test_figures_are_the_slices_own(answers: dict[str, list[Json]]) -> None:
    [batch] = answers["device_batch"]
    assert (batch["as_written"], batch["with_fix"]) == (5 * 4 * 4, 0)
    assert "emulated" in batch["summary"] or batch["device"] == "cuda"
    # Two layers make a transpose and a product each; then come the tanh and the mean.
    assert answers["hidden_from_the_linter"][0]["as_written"] == 6
