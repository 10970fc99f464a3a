import json
import os
import sys

import yaml
from conftest import call, git

LEAK = """\
from meters import note

for x, y in loader:
    opt.zero_grad()
    loss = F.mse_loss(net(x), y)
    loss.backward()
    opt.step()
    note(loss)
"""


def test_the_hooks_block_mend_and_pass(published, tmp_path):
    work = tmp_path / "work"
    (work / "old").mkdir(parents=True)
    environment = {**os.environ, "PRE_COMMIT_HOME": os.fspath(tmp_path / "hooks")}
    revision = git(published, "rev-parse", "HEAD").strip()

    def use(hook):
        source = {"repo": os.fspath(published), "rev": revision, "hooks": [{"id": hook}]}
        (work / ".pre-commit-config.yaml").write_text(yaml.safe_dump({"repos": [source]}))

    def commit(status):
        git(work, "add", "-A")
        return git(work, "commit", "-m", "Change", env=environment, status=status)

    git(work, "init", "-q")
    use("torchleak-lint")
    call(sys.executable, "-m", "pre_commit", "install", cwd=work, env=environment)
    (work / "torchleak.toml").write_text('exclude = ["old"]\n')
    (work / "meters.py").write_text("seen = []\n\n\ndef note(value):\n    seen.append(value)\n")
    (work / "old/train.py").write_text(LEAK)
    assert "Passed" in commit(status=0)

    # The helper that makes these leak is not among the changed files.
    (work / "train.py").write_text(LEAK)
    cell = {"cell_type": "code", "source": LEAK.splitlines(keepends=True)}
    (work / "train.ipynb").write_text(json.dumps({"cells": [cell]}, indent=1))
    blocked = commit(status=1)
    assert "train.py:8:5" in blocked
    assert "train.ipynb:cell 1:8:5" in blocked

    use("torchleak-lint-fix")
    assert "files were modified by this hook" in commit(status=1)
    assert (work / "train.py").read_text() == LEAK.replace("note(loss)", "note(loss.detach())")
    assert "note(loss.detach())" in (work / "train.ipynb").read_text()
    assert "Passed" in commit(status=0)
    assert (work / "old/train.py").read_text() == LEAK
