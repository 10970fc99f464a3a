"""Code as it stands between two keystrokes."""

import textwrap

import pytest
from lsp_client import Client
from samples import CURED, codes, leaking_function


@pytest.mark.parametrize(
    "typed",
    [
        "    print('sum of', [len(x) for x in (a, b)], {'k': 1})",
        "    if total > 3: return total",
        "def third(a, b=(1, 2)): pass",
        "    print(f'{total:.3f}')",
        '    """Says why."""',
    ],
)
def test_half_typed_code_leaves_other_functions_their_findings(client: Client, typed: str) -> None:
    before = leaking_function("first") + leaking_function("clean").replace("+= loss", "+= loss.item()")
    for size in range(len(typed) + 1):
        client.open("a.py", before + typed[:size] + "\n\n" + leaking_function("last"))
        assert codes(client.shown("a.py")) == [("TL101", 7), ("TL101", 29)], typed[:size]


def test_a_half_typed_helper_gives_its_callers_no_finding(client: Client) -> None:
    helper = "def clear(opt):\n    opt.zero_grad(set_to_none=True)\n"
    for size in range(helper.index("set_to"), len(helper)):
        client.open("a.py", helper[:size] + "\n" + CURED.replace("opt.zero_grad()", "clear(opt)"))
        assert client.shown("a.py") == [], helper[:size]


def test_a_half_typed_method_leaves_the_others_their_findings(client: Client) -> None:
    first, last = (
        textwrap.indent(leaking_function(name).replace("(net", "(self, net", 1), "    ")
        for name in ["first", "last"]
    )
    typed = "    def added(self, a=(1, 2)) -> int: return a"
    for size in range(len(typed) + 1):
        client.open("a.py", "class Trainer:\n" + first + typed[:size] + "\n\n" + last)
        assert codes(client.shown("a.py")) == [("TL101", 8), ("TL101", 20)], typed[:size]
