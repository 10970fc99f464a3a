"""Random incremental edits end with the same diagnostics as opening the final text."""

import random
from collections.abc import Callable

import pytest
from lsp_client import PUSHING, Client, Json, position_at
from samples import leaking_function

PIECES = [
    "",
    " ",
    "\n",
    "\r\n",
    "\r",
    "损失",
    "🔥",
    "é",
    "# 注释 🔥\n",
    "(",
    '"',
    "\\",
    "x = '🔥'; ",
    ".item()",
]
START = "".join(leaking_function(f"train_{n}").replace("total +=", "s = '损🔥'; total +=") for n in range(12))


def random_change(chance: random.Random, text: str, encoding: str) -> tuple[Json, str]:
    begin = chance.randrange(len(text) + 1)
    end = min(len(text), begin + chance.choice([0, 0, 0, 1, 3, 60]))
    # No position lies between CR and LF.
    begin, end = (index - (index > 0 and text[index - 1 : index + 1] == "\r\n") for index in (begin, end))
    new = leaking_function(f"added_{begin}") if chance.random() < 0.05 else chance.choice(PIECES)
    extent = {"start": position_at(text, begin, encoding), "end": position_at(text, end, encoding)}
    return {"range": extent, "text": new}, text[:begin] + new + text[end:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_edits_end_as_opening_does(launch: Callable[..., Client], encoding: str) -> None:
    typist, opener = launch(), launch()
    for client in (typist, opener):
        client.initialize({**PUSHING, "general": {"positionEncodings": [encoding]}})
    with_findings = 0
    for seed in range(40):
        chance = random.Random(f"{encoding} {seed}")
        text = START.replace("\n", chance.choice(["\n", "\r\n"]))
        typist.open("a.py", text)
        for _ in range(8):
            changes = []
            for _ in range(chance.randint(1, 3)):
                change, text = random_change(chance, text, encoding)
                changes.append(change)
            typist.change("a.py", *changes)
            if chance.random() < 0.3:
                typist.settle()
        opener.open("a.py", text)
        assert typist.shown("a.py") == opener.shown("a.py"), f"seed {seed}"
        with_findings += bool(typist.shown("a.py"))
    assert with_findings >= 30
