"""Runs what rules/models/ claims about tensor operations and layers on real PyTorch."""

import fnmatch
import json
import re
from pathlib import Path

import pytest
import torch
from torch import nn

MODELS = Path(__file__).parents[2] / "rules" / "models"


def expand(name):
    group = re.search(r"\{([^}]*)\}", name)
    if not group:
        return [name]
    return [
        full
        for part in group[1].split(",")
        for full in expand(name[: group.start()] + part + name[group.end() :])
    ]


ENTRIES = {
    name: model
    for file in sorted(MODELS.glob("*.json"))
    for names, model in json.loads(file.read_text()).items()
    for name in expand(names)
}


def attached():
    torch.manual_seed(0)
    return (torch.rand(4, 4) * 0.5 + 0.25).requires_grad_() * 1


INDEX = torch.tensor([0, 1, 2, 3])
GRID = INDEX.repeat(4, 1)
MASK = torch.eye(4, dtype=torch.bool)
F = nn.functional

# Tried in order, until one fits the operation's signature.
ARGUMENTS = [
    lambda y: (),
    lambda y: (y,),
    lambda y: (y, y),
    lambda y: (1,),
    lambda y: (0, 1),
    lambda y: (MASK, 0.5),
    lambda y: (1, INDEX),
    lambda y: (1, GRID),
    lambda y: (1, GRID, y),
    lambda y: (1, INDEX, y),
    lambda y: (MASK,),
    lambda y: (INDEX,),
    lambda y: (MASK, y),
    lambda y: (0, 1, 2),
]

# Calls that the guesses above do not cover.
CALLS = {
    "nn.Module.get_parameter": lambda x, y: torch.nn.Linear(2, 2).get_parameter("weight"),
    "nn.Module.get_buffer": lambda x, y: torch.nn.BatchNorm1d(2).get_buffer("running_mean"),
    "Tensor.clamp": lambda x, y: x.clamp(0, 1),
    "Tensor.clamp_": lambda x, y: x.clamp_(0, 1),
    "Tensor.clip": lambda x, y: x.clip(0, 1),
    "Tensor.view": lambda x, y: x.view(-1),
    "Tensor.reshape": lambda x, y: x.reshape(-1),
    "Tensor.expand": lambda x, y: x.expand(2, 4, 4),
    "Tensor.repeat": lambda x, y: x.repeat(2, 2),
    "Tensor.unflatten": lambda x, y: x.unflatten(1, (2, 2)),
    "Tensor.mv": lambda x, y: x.mv(y[0]),
    "Tensor.dot": lambda x, y: x[0].dot(y[0]),
    "Tensor.outer": lambda x, y: x[0].outer(y[0]),
    "Tensor.bmm": lambda x, y: x[None].bmm(y[None]),
    "Tensor.type": lambda x, y: x.type(torch.float64),
    "Tensor.bincount": lambda x, y: INDEX.bincount(),
    "Tensor.new_full": lambda x, y: x.new_full((2,), 1.0),
    "Tensor.new_tensor": lambda x, y: x.new_tensor([1.0]),
    "Tensor.new": lambda x, y: x.new(2),
    "einsum": lambda x, y: torch.einsum("ij,jk", x, y),
    "meshgrid": lambda x, y: torch.meshgrid(x[0], y[0], indexing="ij"),
    "asarray": lambda x, y: torch.asarray(x, requires_grad=True),
    "from_numpy": lambda x, y: torch.from_numpy(x.detach().numpy()),
    "full_like": lambda x, y: torch.full_like(x, 1.0),
    "full": lambda x, y: torch.full((2,), 1.0),
    "linspace": lambda x, y: torch.linspace(0, 1, 3),
    "randint": lambda x, y: torch.randint(3, (2,)),
    "normal": lambda x, y: torch.normal(0.0, 1.0, (2,)),
    "nn.functional.one_hot": lambda x, y: F.one_hot(x.argmax(1)),
    **{
        name: lambda x, y, name=name: getattr(torch, name)([x, y])
        for name in ("cat", "concat", "concatenate", "stack", "hstack", "vstack")
    },
    **{
        name: lambda x, y, name=name: getattr(torch, name)(2)
        for name in ENTRIES
        if name.startswith("torch.") and name.count(".") == 1
        for name in [name[len("torch.") :]]
        if name.endswith("Tensor")
        or name in ("arange", "eye", "randperm", "zeros", "ones", "empty", "rand", "randn")
    },
}

# They need a GPU, or a finished backward. The graph's survival of a move is checked on the `meta` device.
NOT_RUN = {"torch.Tensor.cuda", "torch.Tensor.pin_memory", "torch.Tensor.grad"}

OPERATIONS = [
    name
    for name, model in ENTRIES.items()
    if name.startswith("torch.")
    and "*" not in name
    and model.get("returns") in ("tensor", "pair")
    and not name.startswith(("torch.distributions.", "torch.nn.utils."))
    and name not in NOT_RUN
]


def run(name, model):
    """Returns the attached subject and what the operation made of it."""
    short = name.removeprefix("torch.")
    if short in CALLS:
        x = attached()
        return x, CALLS[short](x, attached().detach())
    target = torch
    for part in short.split("."):
        target = getattr(target, part)
    errors = []
    for arguments in ARGUMENTS:
        x = attached()
        try:
            if model.get("property"):
                return x, getattr(x, name.rsplit(".", 1)[1])
            return x, target(x, *arguments(attached().detach()))
        except (TypeError, RuntimeError, IndexError, ValueError) as error:
            errors.append(error)
    raise AssertionError(f"no arguments fit {name}; add it to CALLS: {errors[0]}")


def shares_storage(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPERATIONS)
def test_graph_and_storage(name):
    model = ENTRIES[name]
    x, result = run(name, model)
    if model["returns"] == "pair" and isinstance(result, tuple):
        assert result[1].grad_fn is None
    if isinstance(result, tuple):
        # A safe fix takes any other result for one tensor.
        assert model["returns"] == "pair" or model.get("several")
        result = result[0]
    assert (result.grad_fn is not None) == (model.get("graph", "kept") == "kept")
    storage = model.get("storage", "new")
    if storage == "in-place":
        assert result is x
    elif storage != "either":
        assert shares_storage(result, x) == (storage == "shared")


@pytest.mark.parametrize("name", ["view_as", "expand_as", "reshape_as", "to", "type_as"])
def test_an_argument_that_gives_only_its_shape_or_type_gives_no_graph(name):
    assert ENTRIES[f"torch.Tensor.{name}"]["from"] == "subject"
    assert getattr(torch.ones(4, 4), name)(attached()).grad_fn is None


@pytest.mark.parametrize("name", ["add_", "mul_", "copy_"])
def test_an_operation_in_place_spreads_the_graph(name):
    assert ENTRIES[f"torch.Tensor.{name}"].get("from", "all") == "all"
    buffer = torch.ones(4, 4)
    getattr(buffer, name)(attached())
    assert buffer.grad_fn is not None


def test_a_move_to_another_device_keeps_the_graph():
    assert ENTRIES["torch.Tensor.to"].get("graph", "kept") == "kept"
    assert attached().to("meta").grad_fn is not None


@pytest.mark.parametrize("name", ["sample", "rsample", "entropy", "mean", "log_prob"])
def test_distributions(name):
    model = ENTRIES[f"torch.distributions.Distribution.{name}"]
    member = getattr(torch.distributions.Normal(attached(), attached()), name)
    result = member if model.get("property") else member(*([torch.zeros(4, 4)] if name == "log_prob" else []))
    assert (result.grad_fn is not None) == (model.get("graph", "kept") == "kept")


LAYERS = {
    "Linear": (lambda: nn.Linear(4, 4), (8, 4)),
    "Conv1d": (lambda: nn.Conv1d(4, 4, 1), (8, 4, 3)),
    "LayerNorm": (lambda: nn.LayerNorm(4), (8, 4)),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), (8, 4)),
    "PReLU": (nn.PReLU, (8, 4)),
    "GRUCell": (lambda: nn.GRUCell(4, 4), (8, 4)),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(4), (8, 4)),
    "InstanceNorm1d": (lambda: nn.InstanceNorm1d(4), (8, 4, 3)),
    "TransformerEncoderLayer": (lambda: nn.TransformerEncoderLayer(4, 2), (8, 3, 4)),
    "Dropout": (nn.Dropout, (8, 4)),
    "RReLU": (nn.RReLU, (8, 4)),
    "ReLU": (nn.ReLU, (8, 4)),
    "MaxPool1d": (lambda: nn.MaxPool1d(2), (8, 4, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    pattern = max((key for key in ENTRIES if fnmatch.fnmatchcase(f"torch.nn.{name}", key)), key=len)
    traits = ENTRIES[pattern]["is"]
    make, shape = LAYERS[name]
    torch.manual_seed(0)
    layer, batch = make(), torch.randn(shape)
    assert layer(batch).requires_grad == ("trainable" in traits)
    assert (not torch.allclose(layer.train()(batch), layer.eval()(batch))) == ("mode-dependent" in traits)
