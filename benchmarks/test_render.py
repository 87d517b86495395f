"""`nsss render --orbit`, from the start of Python to its exit."""

import pytest

from benchmarks.tables import duration, figure

VIDEOS = """Videos
`nsss render --orbit`, with Python's start, loading and compression."""


@pytest.mark.parametrize("output", ["orbit.mp4", "frames"])
@pytest.mark.parametrize("which", [0, 1, -1], ids=["small", "medium", "large"])
def test_orbit(measure, command, tables, scene, device, scale, pytestconfig, tmp_path, which, output):
    components, size = scale.cases[which]
    frames = 6 if pytestconfig.option.toy else 120
    line = "render", scene.model_file(components), "--data", scene.path, "--orbit", "--device", device
    command(*line, "-o", tmp_path / "warm", "--max-size", 16, "--seconds", 0.1)  # compiles
    options = "-o", tmp_path / output, "--max-size", size, "--seconds", frames / 30
    seconds = measure(lambda: command(*line, *options), once=True)

    camera = scene.capture.views[0].camera.shrunk(size)
    row = {"scene": scene.name, "components": f"{components:,}", "size": f"{camera.width}×{camera.height}"}
    kind = "MP4" if output.endswith(".mp4") else "PNG"
    cells = {
        f"{frames} frames as {kind}": duration(seconds),
        f"{kind} frames/s": figure(frames / seconds, ""),
    }
    tables.add(VIDEOS, row, cells)
