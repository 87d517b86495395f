"""What a user's Python calls."""

from dataclasses import replace

import pytest

import nsss
from benchmarks.stopwatch import wait_for
from benchmarks.tables import duration
from nsss.capture import load_photos
from nsss.devices import open_backend
from nsss.train.presets import complete

MODEL = """Calls on a model
Each is for one view. `render` and `render_vjp` start from a model on the host, and the second includes its
pullback. `score` includes reading the photo, and does not enlarge it."""
CAPTURE = "Calls on a capture"


@pytest.fixture
def once_per_model(workload):
    """These calls' time goes with the model more than with the picture."""
    if workload.case != max(
        case for case in workload.scene.scale.cases if case[0] == workload.case.components
    ):
        pytest.skip("this model is timed at a larger size")


@pytest.fixture
def per_view(measure, workload, device, tables):
    backend = open_backend(device)

    def record(name, call):
        def on_each_view():
            for camera in workload.cameras:
                call(camera)
            wait_for(backend)

        tables.add(MODEL, workload.label, {name: duration(measure(on_each_view) / len(workload.cameras))})

    return record


def test_renderer(per_view, workload, device):
    per_view("`Renderer`", nsss.Renderer(workload.model, device))


def test_render(once_per_model, per_view, workload, device):
    per_view("`render`", lambda camera: nsss.render(workload.model, camera, device))


def test_render_vjp(once_per_model, per_view, workload, device):
    def there_and_back(camera):
        image, pullback = nsss.render_vjp(workload.model, camera, device)
        pullback(image)

    per_view("`render_vjp`", there_and_back)


def test_score(once_per_model, measure, workload, device, tables):
    seconds = measure(lambda: nsss.score(workload.model, workload.views, device))
    tables.add(MODEL, workload.label, {"`score`": duration(seconds / len(workload.views))})


def test_load(once_per_model, measure, workload, tables):
    path = workload.scene.model_file(workload.case.components)
    tables.add(MODEL, workload.label, {"`load`": duration(measure(lambda: nsss.load(path)))})


def test_save(once_per_model, measure, workload, tables, tmp_path):
    path = tmp_path / "model.ply"
    tables.add(MODEL, workload.label, {"`save`": duration(measure(lambda: workload.model.save(path)))})
    path.unlink()


def test_read_capture(measure, scene, tables):
    seconds = measure(lambda: load_photos(nsss.read_capture(scene.path).views))
    call = f"`read_capture`, and its {len(scene.capture.views)} photos"
    tables.add(CAPTURE, {"capture": scene.name, "call": call}, {"time": duration(seconds)})


def test_fit(measure, scene, device, scale, tables):
    config, last = replace(scale.fit, device=device), {}
    nsss.fit(scene.capture, replace(config, steps=1, max_size=32))  # compiles

    def fit():
        last["model"] = nsss.fit(scene.capture, config, lambda progress: last.update(steps=progress.steps))

    seconds = measure(fit, once=True)
    views = scene.capture.shrunk(complete(config, scene.capture).max_size).test
    psnr = f"{nsss.score(last['model'], views, device).psnr:.2f} dB"
    size = f"{views[0].camera.width}×{views[0].camera.height}"
    run = f"{last['steps']:,} steps, {len(last['model']):,} components, {size}"
    tables.add(
        CAPTURE, {"capture": scene.name, "call": f"`fit`: {run}"}, {"time": duration(seconds), "PSNR": psnr}
    )
    tables.summarise(f"`fit`: {scene.name}, {run}", f"{duration(seconds)}, {psnr} held out")
