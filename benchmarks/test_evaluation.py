"""LPIPS and a run's report, on a small and a large model."""

import pytest

import nsss
from benchmarks.tables import duration, figure
from nsss.evaluate.gallery import Gallery
from nsss.evaluate.lpips_weights import load_weights
from nsss.evaluate.report import Run, report_page
from nsss.evaluate.scores import scorable, score_photos
from nsss.train.loss import LOSS_INTERVAL
from nsss.train.presets import complete

EVALUATION = """Evaluation
The commands run from the start of Python to its exit, with LPIPS's weights in the cache. *Scoring* is what
ends a run, and *with the report* also keeps the worst views and makes the page."""
STEPS = 30_000


@pytest.fixture(params=["small", "large"])
def chosen(request, scale):
    return scale.cases[0] if request.param == "small" else scale.headline


@pytest.fixture
def views(scene, chosen):
    return scene.capture.shrunk(chosen.size).test


@pytest.fixture
def record(tables, scene, chosen, views):
    pixels = f"{len(views)} of {views[0].camera.width}×{views[0].camera.height}"
    label = {"capture": scene.name, "components": f"{chosen.components:,}", "views": pixels}
    return lambda cells: tables.add(EVALUATION, label, cells)


@pytest.mark.parametrize("options", [[], ["--lpips"]], ids=["plain", "lpips"])
def test_eval(measure, command, record, scene, chosen, device, options, pytestconfig):
    if options and pytestconfig.option.toy:
        pytest.skip("LPIPS's weights are no toy")
    if options:
        load_weights(None)  # fetches them
    model = scene.model_file(chosen.components)
    line = "eval", model, "--data", scene.path, "--max-size", chosen.size, "--device", device
    command(*line)  # compiles
    seconds = measure(lambda: command(*line, *options), once=True)
    record({f"`{' '.join(['nsss eval', *options])}`": duration(seconds)})


def test_scoring(measure, record, scene, chosen, views, device):
    model, pairs = nsss.load(scene.model_file(chosen.components)), list(scorable(views))
    record({"scoring": duration(measure(lambda: score_photos(model, pairs, device)))})


def test_report(measure, record, scene, chosen, views, device):
    model, pairs = nsss.load(scene.model_file(chosen.components)), list(scorable(views))
    series = [(step, 1 / step) for step in range(1, STEPS, LOSS_INTERVAL)]
    settings = complete(nsss.Config(device=device, steps=STEPS), scene.capture).given()
    run = Run(
        scene.name, STEPS, 0.0, True, settings, dict.fromkeys(["loss", "test_psnr", "components"], series)
    )

    def page():
        gallery = Gallery()
        return report_page(run, model, score_photos(model, pairs, device, gallery.offer), gallery).encode()

    record({"with the report": duration(measure(page)), "its size": figure(len(page()) / 1e6, " MB")})
