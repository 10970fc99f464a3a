import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def call(*command, status=0, **options):
    """Runs a command, checks how it exits, and returns what it printed."""
    run = subprocess.run(
        list(map(os.fspath, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert run.returncode == status, run.stdout
    return run.stdout


def git(folder, *arguments, **options):
    return call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        *arguments,
        cwd=folder,
        **options,
    )


def install(environment, requirement):
    """Makes a clean virtual environment with one package in it, and returns its bin folder."""
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        requirement,
        cwd=environment,
    )
    return environment / "bin"


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A Git repository with the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("published")
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Publish")
    return folder


@pytest.fixture
def demo(tmp_path):
    return Path(shutil.copytree(ROOT / "fixtures/demo", tmp_path / "demo"))
