"""Runs programs before and after their safe fixes, and compares every weight bit for bit."""

import contextlib
import io
import json
import os
import random
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
from generated_programs import combinations, program

ROOT = Path(__file__).parents[2]
LINTER = ROOT / "build/torchleak-lint"

pytestmark = pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")


def fix(case, *options):
    run = subprocess.run([LINTER, "--isolated", "--output-format=json", *options, case], capture_output=True)
    return json.loads(run.stdout)


def outcome(script):
    """The final bytes of every parameter and buffer that the script registers, and its output."""
    tensors = []
    modules = torch.nn.modules.module
    hooks = [
        register(lambda _module, _name, tensor: tensors.append(tensor))
        for register in (
            modules.register_module_parameter_registration_hook,
            modules.register_module_buffer_registration_hook,
        )
    ]
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0)
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
        patch.setattr(sys, "argv", [os.fspath(script)])
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(script.parent)
        patch.chdir(script.parent)
        try:
            runpy.run_path(os.fspath(script), run_name="__main__")
        finally:
            for hook in hooks:
                hook.remove()
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(os.fspath(script.parent)):
                    del sys.modules[name]
    weights = [tensor.detach().cpu().numpy().tobytes() for tensor in tensors if tensor is not None]
    return weights, re.sub(r",\s+grad_fn=<\w+>", "", output.getvalue())


def final_weights(script):
    return outcome(script)[0]


def copy_of(case, folder):
    if case.is_dir():
        shutil.copytree(case, folder)
    else:
        folder.mkdir()
        shutil.copy(case, folder / "main.py")
    return folder


def test_safe_fixes_leave_the_weights_bit_identical(tmp_path):
    compared = 0
    for case in sorted((ROOT / "fixtures/cases").glob("tl*")):
        before = copy_of(case, tmp_path / f"{case.stem}-before")
        after = copy_of(case, tmp_path / f"{case.stem}-after")
        if fix(after, "--fix")["fixed"] == 0:
            continue
        try:
            weights = final_weights(before / "main.py")
        except (NameError, ImportError, FileNotFoundError):
            continue  # A fragment, or a script that needs data or another library.
        assert final_weights(after / "main.py") == weights, case.name
        compared += bool(weights)
    assert compared >= 12


def test_safe_fixes_leave_generated_programs_as_they_were(tmp_path):
    every = combinations()
    count = int(os.environ.get("TORCHLEAK_PROGRAMS", "900"))
    fixed = 0
    for parts in random.Random(0).sample(every, min(count, len(every))):
        before, after = (tmp_path / "-".join(parts) / side / "main.py" for side in ("before", "after"))
        for script in (before, after):
            script.parent.mkdir(parents=True)
            script.write_text(program(*parts))
        if fix(after, "--fix")["fixed"] == 0:
            continue
        try:
            expected = outcome(before)
        except (RuntimeError, TypeError):
            continue  # Not every combination is a program, such as a sum of dicts.
        assert outcome(after) == expected, parts
        fixed += 1
    assert fixed >= 15


def test_the_comparison_sees_a_fix_that_changes_training(tmp_path):
    case = ROOT / "fixtures/cases/tl301_plain_loop.py"
    before, after = copy_of(case, tmp_path / "before"), copy_of(case, tmp_path / "after")
    assert fix(after, "--fix", "--unsafe-fixes")["fixed"] == 1
    assert final_weights(after / "main.py") != final_weights(before / "main.py")
