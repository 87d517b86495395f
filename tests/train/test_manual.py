import re
from pathlib import Path

from tests.train.runs import RUN_FILES, contents, write_floor

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def test_the_python_examples_run_as_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_floor(Path("data/train"))
    monkeypatch.setattr("nsss.cuda.availability.why_unavailable", lambda: "the examples use NumPy")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)), names)
    assert names["image"].shape == (36, 48, 3)
    assert set(contents(Path("runs/refined"))) == RUN_FILES
