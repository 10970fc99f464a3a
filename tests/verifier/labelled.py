"""The labelled cases, as questions for the verifier."""

import re
import shutil
from pathlib import Path

from commands import CASES, MEASURED


def copy_cases(into: Path, pattern: str) -> list[Path]:
    """Each in a project of its own, since a finding depends on the files around it."""
    projects = []
    for case in sorted(CASES.glob(pattern)):
        project = into / case.stem
        if case.is_dir():
            shutil.copytree(case, project)
        else:
            project.mkdir(parents=True)
            shutil.copy(case, project)
        (project / ".git").mkdir()
        projects.append(project)
    return projects


def marked_lines(project: Path) -> list[str]:
    """FILE:LINE:CODE for each `# expect:` of a rule that has a measure."""
    return [
        f"{path}:{number}:{code}"
        for path in sorted(project.rglob("*.py"))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for code in re.findall(r"TL\d+", line.partition("# expect:")[2])
        if code in MEASURED
    ]
