"""Types into a 2,000-line training file, and measures the language server's delay and memory. Linux only."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsp_client import Client, span

LINES = 2000
TYPED = "print(epoch_seconds, [round(x, 3) for x in recent])"

# Every line of the file is training code that the analysis has to run, and every experiment has a finding.
EXPERIMENT = """
class Net{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3)
        self.blocks = nn.ModuleList([nn.Conv2d(width, width, 3) for _ in range(4)])
        self.norm = nn.BatchNorm2d(width)
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        x = F.relu(self.stem(x))
        for block in self.blocks:
            x = x + F.relu(self.norm(block(x)))
        return self.head(x.mean((2, 3)))


def train{n}(model, loader, optimizer, device):
    model.train()
    total = 0.0
    for step, (x, y) in enumerate(loader):
        x, y = x.to(device), y.to(device)
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        total += loss
        if step % 100 == 0:
            print(f"step {{step}}: {{loss.item():.3f}}")
    print(total / len(loader))


@torch.no_grad()
def evaluate{n}(model, loader, device):
    model.eval()
    correct = 0
    for x, y in loader:
        correct += (model(x.to(device)).argmax(1).cpu() == y).sum().item()
    return correct / len(loader.dataset)


def experiment{n}(data, held_out, device):
    model = Net{n}(64).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loader = DataLoader(data, batch_size=64, shuffle=True)
    for epoch in range(90):
        train{n}(model, loader, optimizer, device)
        print(epoch, evaluate{n}(model, DataLoader(held_out), device))
    torch.save(model.state_dict(), "net{n}.pt")

"""


def training_file() -> str:
    imports = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
    imports += "from torch.utils.data import DataLoader\n"
    return imports + "".join(EXPERIMENT.format(n=n) for n in range(LINES // EXPERIMENT.count("\n")))


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(client: Client, name: str, text: str, edits: int) -> None:
    """Types a statement above a backward in the middle of the file, a key at a time, and then clears it."""
    lines = text.splitlines()
    backwards = [row for row, line in enumerate(lines) if ".backward(" in line]
    if not backwards:
        sys.exit(f"{name} has no call of backward to type beside")
    row = backwards[len(backwards) // 2]
    indent = len(lines[row]) - len(lines[row].lstrip())
    lines.insert(row, lines[row][:indent])
    client.initialize()
    client.open(name, "\n".join(lines))
    print(f"{len(lines)} lines, {len(client.next_push(name))} findings, {edits} edits")

    pid = client.process.pid
    delays, memory, cpu_before = [], [], cpu_seconds(pid)
    for edit in range(edits):
        size = edit % (len(TYPED) + 1)
        start = indent if size == len(TYPED) else indent + size
        began = time.perf_counter()
        client.change(name, {"range": span(row, start, row, indent + size), "text": TYPED[size : size + 1]})
        client.next_push(name)
        delays.append((time.perf_counter() - began) * 1000)
        client.received.clear()
        memory.append(resident_mib(pid))

    cuts = statistics.quantiles(delays, n=100)
    print(f"edit to diagnostics, ms: median {cuts[49]:.1f}, 95% {cuts[94]:.1f}, 99% {cuts[98]:.1f}")
    print(f"server CPU time for one edit, ms: {(cpu_seconds(pid) - cpu_before) * 1000 / edits:.1f}")
    tenths = [max(memory[part * edits // 10 : (part + 1) * edits // 10]) for part in range(10)]
    print("most resident memory in each tenth of the run, MiB:", *(f"{size:.1f}" for size in tenths))
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=10_000)
    parser.add_argument(
        "--file", type=Path, help="a file of your own, checked within its project; it is not changed"
    )
    options = parser.parse_args()
    if options.edits < 10:
        parser.error("--edits must be at least 10")
    if options.file and not options.file.is_file():
        parser.error(f"{options.file} is not a file")
    with tempfile.TemporaryDirectory() as scratch:
        path = options.file.resolve() if options.file else Path(scratch, "train.py")
        client = Client(path.parent)
        try:
            measure(client, path.name, path.read_text() if options.file else training_file(), options.edits)
        finally:
            client.stop()


if __name__ == "__main__":
    main()
