"""`mpiexec -n N nsss fit` on one machine, with one thread for each rank."""

import json
import sys
from statistics import fmean

import pytest

from benchmarks.rank import NOTES
from benchmarks.tables import duration, figure, percentage
from tests.ranks.launch import succeed

SPEED = """Ranks
Each rank has one thread. The time is the training loop's."""
SIZE = """What a rank holds and sends
The most of any rank, at the end of a run that grows to its budget. *All arrays* leaves out the photos.
*Sent* is splats and moments to other ranks, over the last quarter of the run."""


@pytest.fixture
def fit(scene, device, tmp_path):
    if device != "cpu":
        pytest.skip("several ranks need a GPU each")

    def run(ranks, *options):
        folder = tmp_path / "run"
        command = [sys.executable, "-m", "benchmarks.rank", "fit", scene.path, "-o", folder, "--overwrite"]
        succeed(ranks, *command, "--device", device, *options)
        return json.loads((folder / "metrics.json").read_bytes())

    return run


def test_two_ranks_beside_one(fit, scene, scale, tables):
    steps, components, size = 2 * scale.fit.steps, scale.fit.components, scale.fit.max_size
    runs = {
        ranks: fit(ranks, "--steps", steps, "--components", components, "--max-size", size)
        for ranks in (1, 2)
    }
    for ranks, metrics in runs.items():
        tables.add(
            SPEED,
            {
                "run": f"{scene.name}, {steps:,} steps, {components:,} components, {size} px",
                "ranks": str(ranks),
            },
            {
                "time": duration(metrics["train_seconds"]),
                "gain": figure(runs[1]["train_seconds"] / metrics["train_seconds"], "×"),
                "PSNR": f"{metrics['psnr']:.2f} dB",
            },
        )


@pytest.mark.parametrize("large", [False, True])
def test_memory_and_traffic(large, fit, scene, scale, tables, tmp_path, monkeypatch, pytestconfig):
    if large and pytestconfig.option.toy:
        pytest.skip("one toy model is enough")
    components = scale.headline.components if large else scale.fit.components
    growing = ["--set", "growth=1", "--set", "recycle_start=0", "--set", "coarse_stop=0"]
    monkeypatch.setenv(NOTES, str(tmp_path))
    alone = None
    for ranks in (1, 2):
        fit(ranks, "--steps", 120, "--components", components, *growing)
        notes = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks)]
        held = {name: max(each[name] for each in notes) for name in ("tables", "arrays")}
        alone = alone or held
        cells = {
            title: f"{figure(held[name] / 1e6, ' MB')} ({percentage(held[name] / alone[name])})"
            for title, name in [("model and state", "tables"), ("all arrays", "arrays")]
        }
        cells["sent in a step"] = figure(max(fmean(each["sent"] or [0]) for each in notes) / 1e6, " MB")
        key = {"capture": scene.name, "components": f"{notes[0]['components']:,}", "ranks": str(ranks)}
        tables.add(SIZE, key, cells)
