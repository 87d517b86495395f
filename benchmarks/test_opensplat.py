"""A CPU step beside OpenSplat's, from every sparse point of the same capture at the same size."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import opensplat
from benchmarks.stopwatch import Stopwatch
from benchmarks.tables import duration, figure
from benchmarks.workloads import steady_config, steady_trainer, take_steps
from nsss import start
from nsss.capture import load_photos

TITLE = """Beside OpenSplat
The mean of {steps} steps from the sparse points, at half the photos' size and SH degree 3, without
densification. Both start from splats of the same opacity and, nearly, the same size.
OpenSplat moves its higher harmonics on every 16th step, and nsss those in view on each."""
SAME_START = {"fill_gaps": False, "initial_scale": 1.0, "initial_opacity": 0.1}  # as OpenSplat's
WARM_UP, STEPS, TOY_STEPS = 4, 32, 2


def test_beside_opensplat(measure, scene, device, tables, pytestconfig, tmp_path):
    program, steps = pytestconfig.option.opensplat, TOY_STEPS if pytestconfig.option.toy else STEPS
    if program is None or device != "cpu":
        pytest.skip("needs --opensplat and the CPU")
    theirs = np.mean(opensplat.step_seconds(program, scene.path, WARM_UP + steps, tmp_path)[-steps:])

    camera = scene.capture.views[0].camera
    capture = scene.capture.split(0).shrunk(max(camera.width, camera.height) // opensplat.DOWNSCALE)
    cameras, photos = [view.camera for view in capture.train], load_photos(capture.train)
    config = replace(steady_config(capture, device, len(capture.points)), **SAME_START)
    beginning = start.from_capture(capture, capture.train, photos, config)
    trainer = steady_trainer(config, beginning, cameras, photos)
    watch = Stopwatch(trainer)
    take_steps(trainer, WARM_UP)
    ours = measure(lambda: take_steps(trainer, steps), once=True) / steps

    (_, count, (view,)), (_, _, settings, *_) = watch.arguments["project"], watch.arguments["update"]
    assert count == opensplat.splat_count(tmp_path)
    assert view.pinhole.x.size in {camera.width for camera in cameras}
    assert all(settings.rates.colour)
    label = {
        "capture": scene.name,
        "components": f"{count:,}",
        "pixels": f"{cameras[0].width}×{cameras[0].height}",
    }
    cells = {"OpenSplat": duration(theirs), "nsss": duration(ours), "ratio": figure(theirs / ours, "×")}
    tables.add(TITLE.format(steps=steps), label, cells)
    tables.summarise(f"a step against OpenSplat's: {scene.name}", cells["ratio"])
