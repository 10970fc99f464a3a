"""The tests that need a GPU. scripts/test-gpu runs them; they need only torch and the standard library."""

import json
import tempfile
import unittest
from pathlib import Path

import torch
from commands import findings, trace, verify_all, write
from labelled import copy_cases, marked_lines

COLLECTS = """
    import torch
    net, kept = torch.nn.Linear(64, 128).cuda(), []
    with torch.no_grad():
        for x in torch.rand(60, 32, 64):
            kept.append(net(x.cuda()))
    """
BATCH_BYTES = 32 * 128 * 4


class OnGpu(unittest.TestCase):
    def setUp(self) -> None:
        self.assertTrue(torch.cuda.is_available(), "torch sees no GPU")
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def test_the_allocator_is_read(self) -> None:
        [finding] = findings("--verify", write(self.folder / "collect.py", COLLECTS))
        run = finding["verification"]
        self.assertEqual((run["device"], run["as_written"], run["with_fix"]), ("cuda", BATCH_BYTES, 0))
        self.assertIn("the CUDA runtime sees", run["summary"])

    def test_findings_are_confirmed(self) -> None:
        questions = [line for project in copy_cases(self.folder, "tl*") for line in marked_lines(project)]
        answers = verify_all(questions)
        missed = {question: it for question, it in answers.items() if it["verdict"] != "confirmed"}
        self.assertEqual({it["device"] for it in answers.values()}, {"cuda"})
        self.assertLessEqual(len(missed), 0.1 * len(answers), missed)

    def test_the_tracer_places_device_memory(self) -> None:
        script, report = write(self.folder / "collect.py", COLLECTS), self.folder / "report.json"
        done = trace("--json", report, script)
        self.assertEqual(done.returncode, 1, done.stderr)
        found = json.loads(report.read_text())
        [leak] = found["leaks"]
        self.assertEqual((leak["held_by"], leak["line"], leak["device"]), ("kept", 5, "cuda"))
        self.assertAlmostEqual(leak["bytes_per_step"], BATCH_BYTES, delta=0.05 * BATCH_BYTES)
        self.assertEqual(found["runs_out_of"], "GPU memory")


if __name__ == "__main__":
    unittest.main()
