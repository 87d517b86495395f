"""The viewer as a page meets it, and what it costs a run that nobody watches."""

import json
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from statistics import median

import pytest

from benchmarks.processes import ROOT, python_running
from benchmarks.tables import duration, figure
from tests.viewer.page import Page

VIEWER = """Viewer
`nsss view` in a window of 1920×1080. A scripted page reports its camera fifty times a second, as a browser
does, and counts the frames that arrive. *First frame* is from the start of Python, *rest* from a stop."""
UNWATCHED = """Training with a viewer that nobody opens
The median of three runs each, taken in turn."""
WINDOW, REPORT_SECONDS = (1920, 1080), 0.02


@contextmanager
def viewing(*arguments):
    line = [*python_running("cli.main"), "view", "--port=0", *map(str, arguments)]
    with subprocess.Popen(line, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Page(re.search(r"http\S+", process.stdout.readline())[0], WINDOW) as page:
                page.until(lambda: page.frames)
                yield page
        finally:
            process.send_signal(signal.SIGINT)


def frames_a_second(page, seconds):
    before, started = len(page.frames), time.perf_counter()
    while time.perf_counter() - started < seconds:
        page.orbit(0.01)
        page.listen(REPORT_SECONDS)
    return (len(page.frames) - before) / (time.perf_counter() - started)


@pytest.mark.parametrize("rank", [0, 1, -1], ids=["small", "medium", "large"])
def test_view_command(pytestconfig, measure, tables, scene, device, scale, rank):
    if pytestconfig.option.emulate:
        pytest.skip("a command would not find the emulator")
    if rank and pytestconfig.option.toy:
        pytest.skip("one toy model is enough")
    components = scale.cases[rank].components
    arguments = scene.model_file(components), "--data", scene.path, "--device", device
    with viewing(*arguments):  # compiles
        pass
    with ExitStack() as stack:
        pages = []
        first = measure(lambda: pages.append(stack.enter_context(viewing(*arguments))), once=True)
        (page,) = pages
        frames_a_second(page, 1)  # the size settles
        rate, stopped = frames_a_second(page, 0.5 if pytestconfig.option.toy else 5), time.perf_counter()
        (height, width, _), moving = page.picture.shape, len(page.frames)
        while len(page.frames) == moving or page.picture.shape[1] != WINDOW[0]:
            seen = len(page.frames)
            page.until(lambda seen=seen: len(page.frames) > seen)
            rest = time.perf_counter() - stopped
    cells = {"first frame": duration(first), "moving": figure(rate, " frames/s"), "at": f"{width}×{height}"}
    key = {"scene": scene.name, "components": f"{components:,}"}
    tables.add(VIEWER, key, cells | {"full frame at rest": duration(rest)})


def test_unwatched_training(command, tables, scene, device, scale, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in scale.fit.given().items()]
    line = "fit", scene.path, "-o", tmp_path / "run", "--overwrite", "--device", device, *options
    times, models = {"": [], "--view --port=0": []}, set()
    for flags in [*times] * 3:
        started = time.perf_counter()
        command(*line, *flags.split())
        whole = time.perf_counter() - started
        times[flags].append((whole, json.loads((tmp_path / "run/metrics.json").read_text())["train_seconds"]))
        models.add((tmp_path / "run/model.ply").read_bytes())
    assert device == "cuda" or len(models) == 1
    for flags, runs in times.items():
        whole, steps = map(median, zip(*runs, strict=True))
        name = " ".join(["nsss fit", scene.name, *options, *flags.split()[:1]])
        tables.add(
            UNWATCHED, {"command": f"`{name}`"}, {"time": duration(whole), "of which steps": duration(steps)}
        )
