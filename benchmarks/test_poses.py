"""`nsss poses` on a part of a capture's photos and on more of them, beside pycolmap's default pipeline."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from benchmarks.processes import ROOT, python_running
from benchmarks.tables import duration, figure
from nsss import read_capture

TITLE = """Poses
From a capture's first photos alone, as a whole command. pycolmap runs `extract_features`, `match_exhaustive`
and `incremental_mapping` with their defaults, and only with `--pycolmap`."""
SMALL, LARGER = 16, 80
DEFAULT_PIPELINE = """
import sys, pycolmap
photos, output = sys.argv[1:]
pycolmap.extract_features(f"{output}/database.db", photos)
pycolmap.match_exhaustive(f"{output}/database.db")
models = pycolmap.incremental_mapping(f"{output}/database.db", photos, output)
print(max((model.num_reg_images() for model in models.values()), default=0))
"""


def run(*line):
    """Its standard output, and the processor seconds that it and its children took."""
    before = os.times()
    result = subprocess.run(list(map(str, line)), cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    after = os.times()
    return (
        result.stdout,
        after.children_user + after.children_system - before.children_user - before.children_system,
    )


@pytest.mark.parametrize("count", [SMALL, LARGER])
def test_poses_command(measure, scene, device, tables, pytestconfig, tmp_path, count):
    if device != "cpu" or pytestconfig.option.toy:
        pytest.skip("poses are found on the CPU, and need photos of some size")
    views, photos = scene.capture.views[:count], tmp_path / "photos"
    photos.mkdir()
    for number, view in enumerate(views):
        shutil.copyfile(view.file.path, photos / f"{number:05}{view.file.path.suffix}")

    ran = []
    line = *python_running("cli.main"), "poses", photos, "-o", tmp_path / "ours"
    seconds = measure(lambda: ran.append(run(*line)), once=True)
    placed, processor_seconds = len(read_capture(tmp_path / "ours").views), ran[0][1]
    cells = {"nsss": duration(seconds), "of processor": duration(processor_seconds), "placed": str(placed)}

    if pytestconfig.getoption("pycolmap", False):
        (tmp_path / "theirs").mkdir()
        started = time.perf_counter()
        said, theirs = run(sys.executable, "-c", DEFAULT_PIPELINE, photos, tmp_path / "theirs")
        their_seconds = time.perf_counter() - started
        cells |= {
            "pycolmap": duration(their_seconds),
            "its processor": duration(theirs),
            "it placed": said.strip(),
        }
        cells["ratio"] = figure(their_seconds / seconds, "×")
        tables.summarise(
            f"poses against pycolmap's defaults: {scene.name}, {len(views)} photos", cells["ratio"]
        )
    tables.add(TITLE, {"capture": scene.name, "photos": str(len(views))}, cells)
