"""Python for the tests to open."""

from lsp_client import Json

# TL101 on line 5, with a safe fix.
LEAK = """\
for x, y in loader:
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
    total += loss
"""
CURED = LEAK.replace("+= loss", "+= loss.detach()")
# TL301 on line 2, with an unsafe fix, and TL101 on line 4.
TWO_FAULTS = LEAK.replace("    opt.zero_grad()\n", "")

METER = """\
class Meter:
    def __init__(self):
        self.total = 0

    def update(self, value):
        self.total += value
"""
CURED_METER = METER.replace("+= value", "+= value.detach()")
USES_METER = "from meter import Meter\nmeter = Meter()\n" + LEAK.replace(
    "total += loss", "meter.update(loss)"
)


def leaking_function(name: str) -> str:
    body = "".join(f"    {line}\n" for line in ["total = 0", *LEAK.splitlines(), "print(total)"])
    return f"def {name}(net, opt, loader):\n{body}\n"


def codes(diagnostics: Json) -> list[tuple[str, int]]:
    """Each with its line."""
    return [(one["code"], one["range"]["start"]["line"]) for one in diagnostics]
