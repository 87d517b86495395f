"""The GPU's step and rendering beside gsplat's, on the same components, cameras and photos."""

from importlib.util import find_spec

import pytest

import nsss
from benchmarks.stopwatch import Stopwatch, wait_for
from benchmarks.tables import duration, figure
from benchmarks.workloads import take_steps

TITLE = """Beside gsplat
gsplat draws the components as Gaussians of their absolute opacity, and steps with MCMC's noise and PyTorch's
fused Adam. Neither side relocates. gsplat's loss is plain PyTorch; its users add a fused SSIM."""


@pytest.fixture(scope="module")
def seconds():
    """By what was timed, and then by whom."""
    return {}


@pytest.fixture(params=["nsss", "gsplat"])
def side(request, device, pytestconfig):
    if device != "cuda" or pytestconfig.option.emulate or not find_spec("gsplat"):
        pytest.skip("needs a GPU, and gsplat")
    return request.param


@pytest.fixture
def record(side, seconds, headline, tables):
    def add(what, time):
        times = seconds.setdefault((str(headline), what), {})
        times[side] = time
        cells = {side: duration(time)}
        if len(times) == 2:
            cells["ratio"] = figure(times["gsplat"] / times["nsss"], "×")
            tables.summarise(f"{what} against gsplat's: {headline}", cells["ratio"])
        tables.add(TITLE, headline.label | {"timed": what}, cells)

    return add


def gsplat_trainer(workload):
    from benchmarks.gsplat_loop import GsplatTrainer

    return GsplatTrainer(workload.model, workload.cameras, workload.photos)


def test_rendering(measure, side, headline, record):
    renderer = nsss.Renderer(headline.model, "cuda")
    peer = gsplat_trainer(headline) if side == "gsplat" else None
    if peer:
        for values in peer.splats.values():
            values.requires_grad_(False)

    def draw_each_view():
        for view, camera in enumerate(headline.cameras):
            peer.render(view) if peer else renderer(camera)
        wait_for(renderer.backend)  # for the whole device, whoever queued the work

    record("rendering", measure(draw_each_view) / len(headline.cameras))


def test_step(measure, side, headline, record):
    steps = headline.round_steps
    if side == "nsss":
        trainer = headline.trainer()
        watch = Stopwatch(trainer)
        step = measure(lambda: take_steps(trainer, steps), warmed=watch.reset) / steps
        loss = watch.seconds("loss")
    else:
        peer = gsplat_trainer(headline)
        step = measure(lambda: peer.take_steps(steps), warmed=peer.loss_spans.clear) / steps
        loss = peer.loss_seconds()
    record("a step", step)
    record("a step without the loss", step - loss)
