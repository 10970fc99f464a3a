"""Shows which findings a change adds and removes, each with its label from measurements/labels.tsv."""

import argparse
import csv
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

LABELS = Path(__file__).resolve().parent.parent / "measurements" / "labels.tsv"


class Finding(NamedTuple):
    project: str
    path: str
    line: str
    code: str
    severity: str


def findings_of(linter: str, project: Path, with_notes: bool) -> dict[Finding, str]:
    """Each finding, with its message."""
    command = [linter, "--isolated", "--output-format=json", "."]
    run = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    if run.returncode not in (0, 1):
        sys.exit(f"{linter} failed on {project}, with status {run.returncode}: {run.stderr.strip()}")
    found = {}
    for one in json.loads(run.stdout)["findings"]:
        line = f"cell{one['cell']}:{one['line']}" if one["cell"] else str(one["line"])
        if with_notes or one["severity"] != "note":
            found[Finding(project.name, one["path"], line, one["code"], one["severity"])] = one["message"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path, help="the linter without the change")
    parser.add_argument("after", type=Path, help="the linter with it")
    parser.add_argument(
        "projects", type=Path, nargs="+", help="folders, named owner+repository to get labels"
    )
    parser.add_argument("--notes", action="store_true", help="compare notes too")
    arguments = parser.parse_args()
    with LABELS.open(encoding="utf-8") as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        labels = {(row["project"], row["path"], row["line"], row["code"]): row["label"] for row in rows}

    totals: Counter[str] = Counter()
    for project in arguments.projects:
        before, after = (
            findings_of(str(linter.resolve()), project.resolve(), arguments.notes)
            for linter in (arguments.before, arguments.after)
        )
        for change, found, other in (("removed", before, after), ("added", after, before)):
            for one in sorted(found.keys() - other.keys()):
                label = labels.get((one.project, one.path, one.line, one.code), "unlabelled")
                totals[f"{change} {label}"] += 1
                place = f"{one.project}/{one.path}:{one.line}"
                print(f"{change} ({label}) {place}: {one.severity}[{one.code}] {found[one]}")
    print(", ".join(f"{count} {kind}" for kind, count in sorted(totals.items())) or "No change.")


if __name__ == "__main__":
    main()
