"""Failures that the user can cure."""

import importlib
import shlex
import sys

OLDEST_TORCH = (2, 4)


class SetupError(Exception):
    """The message says what is missing and how to get it."""


def require_torch() -> None:
    install = f"{shlex.quote(sys.executable)} -m pip install"
    try:
        torch = importlib.import_module("torch")
    except Exception as error:  # A broken install raises OSError and more.
        raise SetupError(
            f"PyTorch is needed, and {sys.executable} cannot import it ({error}). "
            f"Install it with `{install} torch numpy`, or pass --python with a Python that has it"
        ) from None
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise SetupError(
            f"torch {torch.__version__} is too old: {oldest} or later is needed (`{install} --upgrade torch`)"
        )
