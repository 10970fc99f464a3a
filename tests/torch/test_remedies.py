import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_table_in_the_docs_is_what_the_script_measures():
    table = runpy.run_path(str(ROOT / "scripts" / "measure_remedies.py"))["table"]()
    assert table in (ROOT / "docs" / "memory.md").read_text()
