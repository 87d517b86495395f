"""The benchmarks still run. At toy size their figures mean nothing."""

import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import nsss
from benchmarks import off_ring, quality


def run(*arguments):
    result = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_timed_ones():
    assert " passed" in run("pytest", "benchmarks", "-q", "--toy", "--benchmark-quiet")


def test_the_quality_tables(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(quality, "SMALL", nsss.Config(steps=12, components=200, max_size=24))
    result = CliRunner().invoke(
        quality.main, [str(toy.root), f"--plot={tmp_path / 'sweep.png'}"], catch_exceptions=False
    )
    assert "Ablation" in result.stdout and (tmp_path / "sweep.png").exists()


def test_the_views_off_the_ring(toy):
    model = nsss.fit(toy, nsss.Config(steps=12, components=200, device="cpu"))
    assert "| toy | " in off_ring.compare({"toy": model}, 24, 18)
