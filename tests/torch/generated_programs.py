"""Small training programs: a kind of value, kept in a holder, and put to a later use."""

import itertools
import textwrap
from typing import NamedTuple

HEAD = """import sys
import torch
import torch.nn.functional as F
from torch import nn
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
cell = nn.LSTMCell(2, 2)
opt = torch.optim.SGD([*model.parameters(), *cell.parameters()], lr=0.1)
data = [(torch.randn(6, 4), torch.randn(6, 2)) for _ in range(6)]
def tensors(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [tensor for part in value for tensor in tensors(part)]
    return [value] if torch.is_tensor(value) else []
"""

# Each makes `value` and `loss` from the output `out`.
VALUES = {
    "loss": "value = loss = F.mse_loss(out, y)",
    "term": "value = F.mse_loss(out, y)\nloss = value + out.abs().mean()",
    "output": "value = out * 2\nloss = F.mse_loss(value, y)",
    "per_sample": "value = F.mse_loss(out, y, reduction='none')\nloss = value.mean()",
    "sometimes_zero": "value = out.norm() if step % 2 else 0\nloss = F.mse_loss(out, y) + value",
    "empty_sum": "value = sum(row.norm() for row in out[:step])\nloss = F.mse_loss(out, y) + value",
    "made_a_float": (
        "loss = F.mse_loss(out, y)\nvalue = loss\nfor _ in range(step):\n    value = float(value)"
    ),
    "dict_entry": (
        "loss = F.mse_loss(out, y)\nlogs = {'loss': loss}\n"
        "for key in list(logs)[:step]:\n    logs[key] = logs[key].item()\nvalue = logs['loss']"
    ),
    "lstm_state": "value = cell(out)\nloss = F.mse_loss(value[0], y)",
    "chunks": "value = out.chunk(2)\nloss = F.mse_loss(out, y)",
    "dict": "value = {'out': out}\nloss = F.mse_loss(out, y)",
    "retained": "value = out * 2\nvalue.retain_grad()\nloss = F.mse_loss(value, y)",
}


class Holder(NamedTuple):
    setup: str
    store: str
    read: str


BOX = (
    "class Box:\n    def __init__(self):\n        self.kept = []\n"
    "    def add(self, item):\n        self.kept.append(item)\n"
)
HOLDERS = {
    "sum": Holder("total = 0", "total += value", "total"),
    "list": Holder("kept = []", "kept.append(value)", "kept"),
    "alias": Holder("kept = []\nsame = kept", "kept.append(value)", "same"),
    "dict": Holder("kept = {}", "kept[step] = value", "kept"),
    "nested": Holder("kept = {'a': []}", "kept['a'].append((step, value))", "kept['a']"),
    "helper": Holder("kept = []\ndef note(into, item):\n    into.append(item)", "note(kept, value)", "kept"),
    "field": Holder(BOX + "box = Box()", "box.add(value)", "box.kept"),
    "getattr": Holder(BOX + "box = Box()", "box.add(value)", "getattr(box, 'ke' + 'pt'.lower())"),
    "vars": Holder(BOX + "box = Box()", "box.add(value)", "vars(box)"),
    "iter": Holder(
        BOX + "    def __iter__(self):\n        return iter(self.kept)\nbox = Box()",
        "box.add(value)",
        "list(box)",
    ),
    "globals": Holder("kept = []", "kept.append(value)", "globals()['kept']"),
    "closure": Holder("kept = []\nread = lambda: kept", "kept.append(value)", "read()"),
}


class Use(NamedTuple):
    """Code after the store and after the loop, in which READ stands for the holder's contents."""

    in_step: str = "loss.backward()"
    at_end: str = ""


TOTAL = "sum(part.sum() for part in tensors(READ))"
USES = {
    "none": Use(),
    "print": Use(at_end=f"print(float({TOTAL}))"),
    "method": Use(at_end="print([part.cpu().sum().item() for part in tensors(READ)])"),
    "requires_grad": Use(at_end="print([part.requires_grad for part in tensors(READ)])"),
    "identity": Use(at_end="print(any(part is value for part in tensors(READ)))"),
    "reshaped": Use(
        "loss.backward()\nfor part in tensors(value):\n    part.unsqueeze_(0)",
        "print([part.shape for part in tensors(READ)])",
    ),
    "in_this_loss": Use("(loss + sum(part.sum() for part in tensors(READ)[-1:])).backward()"),
    "late_backward": Use("pass", f"({TOTAL} + model[0].weight.norm()).backward()\nopt.step()"),
    "retained_backward": Use(
        "loss.backward(retain_graph=True)\nopt.zero_grad()",
        f"({TOTAL} + model[0].weight.norm()).backward()\nopt.step()",
    ),
    "configured_backward": Use(
        "pass",
        "config = {'late': False}\nconfig.update(dict.fromkeys(config, len(sys.argv)))\n"
        f"if config['late']:\n    ({TOTAL} + model[0].weight.norm()).backward()\n    opt.step()",
    ),
}


def program(value, holder, use):
    setup, store, read = HOLDERS[holder]
    in_step, at_end = (code.replace("READ", read) for code in USES[use])
    step = ["opt.zero_grad()", "out = model(x)", VALUES[value], store, in_step, "opt.step()"]
    body = textwrap.indent("\n".join(step), "    ")
    return f"{HEAD}{setup}\nfor step, (x, y) in enumerate(data):\n{body}\n{at_end}\n"


def combinations():
    return list(itertools.product(VALUES, HOLDERS, USES))
