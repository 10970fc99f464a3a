"""Times the linter beside Ruff and torch-preflight on the same paths, and prints the ratios."""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

LINTER = Path(__file__).resolve().parent.parent / "build" / "torchleak-lint"
TOOLS = Path(sys.executable).parent


@dataclass(frozen=True, order=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    megabytes: float


def measure(command: list[str], limit: float) -> Cost | None:
    """None when the command outlasts the limit."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0)
    # Its workers must end with it.
    timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    wall = time.monotonic() - start
    if wall >= limit:
        return None
    if (code := os.waitstatus_to_exitcode(status)) not in (0, 1):
        sys.exit(f"{' '.join(command)} ended with status {code}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def best_of(runs: int, command: list[str], limit: float) -> Cost | None:
    costs = []
    for _ in range(runs):
        if (cost := measure(command, limit)) is None:
            return None
        costs.append(cost)
    return min(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", help="folders to lint, each on its own")
    parser.add_argument("--runs", type=int, default=3, help="the least CPU time of this many runs counts")
    parser.add_argument("--limit", type=float, default=60, help="seconds after which a run is given up")
    options = parser.parse_args()
    commands = {
        "ruff": [str(TOOLS / "ruff"), "check", "--isolated", "--no-cache"],
        "torchleak-lint": [str(LINTER), "--isolated"],
        "torchleak-lint --jobs 1": [str(LINTER), "--isolated", "--jobs", "1"],
        "torch-preflight": [str(TOOLS / "torch-preflight"), "check"],
    }
    for path in options.paths:
        print(path)
        costs = {
            name: best_of(options.runs, [*words, path], options.limit) for name, words in commands.items()
        }
        ruff = costs["ruff"]
        for name, cost in costs.items():
            if cost is None:
                print(f"  {name:24} unfinished after {options.limit:g} s")
                continue
            ratio = f"{cost.cpu_seconds / ruff.cpu_seconds:7.1f} times Ruff's CPU" if ruff else ""
            times = f"{cost.cpu_seconds:6.2f} s CPU {cost.wall_seconds:6.2f} s wall"
            print(f"  {name:24} {times} {cost.megabytes:5.0f} MB {ratio}", flush=True)


if __name__ == "__main__":
    main()
