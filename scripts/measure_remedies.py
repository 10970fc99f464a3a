"""Measures what popular remedies do to a leaking loop, on the CPU. Prints the table in docs/memory.md."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

WARM_UP = 5
STEPS = 20


class StorageMeter(TorchDispatchMode):
    """Follows every storage that an operation makes, so it also sees what only a graph refers to."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.sizes: dict[StorageWeakRef, int] = {}

    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        result = func(*args, **(kwargs or {}))
        for output in result if isinstance(result, tuple | list) else [result]:
            if isinstance(output, Tensor):
                storage = output.untyped_storage()
                self.sizes[StorageWeakRef(storage)] = storage.nbytes()  # type: ignore[no-untyped-call]
        return result

    def live_bytes(self) -> int:
        live = [size for storage, size in self.sizes.items() if not storage.expired()]  # type: ignore[no-untyped-call]
        return sum(live)


@dataclass
class Job:
    model: nn.Module = field(
        default_factory=lambda: nn.Sequential(
            nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 16)
        )
    )
    kept: list[object] = field(default_factory=list)

    def output(self) -> Tensor:
        result: Tensor = self.model(torch.randn(256, 128))
        return result

    def trained_loss(self, *, clear: bool = True, retain: bool = False) -> Tensor:
        if clear:
            self.model.zero_grad()
        loss = self.output().square().mean()
        torch.autograd.backward(loss, retain_graph=retain)
        return loss

    def graph_nodes(self) -> int:
        pending = [item.grad_fn for item in self.kept if isinstance(item, Tensor)]
        seen = set()
        while pending:
            node = pending.pop()
            if node is not None and node not in seen:
                seen.add(node)
                pending += [earlier for earlier, _ in node.next_functions]
        return len(seen)


def keep_then(job: Job, remedy: Callable[[], object]) -> None:
    job.kept.append(job.output())
    remedy()


def keep_then_del(job: Job) -> None:
    output = job.output()
    job.kept.append(output)
    del output


def keep_under_no_grad(job: Job) -> None:
    with torch.no_grad():
        job.kept.append(job.output())


LOOPS: dict[str, Callable[[Job], object]] = {
    "`kept.append(out)`, no backward": lambda job: job.kept.append(job.output()),
    "... with `model.eval()`": lambda job: keep_then(job, job.model.eval),
    "... with `del out`": keep_then_del,
    "... with `gc.collect()`": lambda job: keep_then(job, gc.collect),
    "... with `torch.cuda.empty_cache()`": lambda job: keep_then(job, torch.cuda.empty_cache),
    "... keeping `out.cpu()`": lambda job: job.kept.append(job.output().cpu()),
    "... keeping `out.clone()`": lambda job: job.kept.append(job.output().clone()),
    "... keeping `out.detach()`": lambda job: job.kept.append(job.output().detach()),
    "... under `torch.no_grad()`": keep_under_no_grad,
    "`kept.append(loss)` after backward": lambda job: job.kept.append(job.trained_loss()),
    "... with `retain_graph=True`": lambda job: job.kept.append(job.trained_loss(retain=True)),
    "... keeping `loss.item()`": lambda job: job.kept.append(job.trained_loss().item()),
    "No `zero_grad`, nothing kept": lambda job: job.trained_loss(clear=False),
    "No `no_grad`, nothing kept": lambda job: job.output(),
}


def growth_per_step(step: Callable[[Job], object]) -> tuple[float, float]:
    """Bytes of tensor storage, and graph nodes."""
    job = Job()
    meter = StorageMeter()

    def run(count: int) -> tuple[int, int]:
        with meter:
            for _ in range(count):
                step(job)
        return meter.live_bytes(), job.graph_nodes()

    bytes_before, nodes_before = run(WARM_UP)
    bytes_after, nodes_after = run(STEPS)
    return (bytes_after - bytes_before) / STEPS, (nodes_after - nodes_before) / STEPS


def table() -> str:
    rows = ["| Each step does | Tensor KiB a step | Graph nodes a step |", "|---|---:|---:|"]
    for name, step in LOOPS.items():
        grown_bytes, grown_nodes = growth_per_step(step)
        rows.append(f"| {name} | {grown_bytes / 1024:.0f} | {grown_nodes:.0f} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(table())
