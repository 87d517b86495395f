"""Whole runs of `nsss.fit`, with recycling and growth, on the GPU and on the CPU."""

import json
from dataclasses import replace

import numpy as np
import pytest

import nsss
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.parameters import on_host
from nsss.train.loss import LOSS_INTERVAL
from tests.capture import scenes
from tests.cuda.emulator.arrays import meter

# It recycles and grows after steps 10 and 20, and leaves burn-in between them.
CONFIG = nsss.Config(preset="fast", steps=30, components=160, holdout=0, burn_in=0.5, growth=0.2)
# A short run from a model would otherwise take steps too small to tell two back ends apart.
CONFIG = replace(CONFIG, position_rate=3e-3, final_position_rate=5e-4, colour_rate=0.014, harmonics_rate=7e-4)
CONFIG = replace(CONFIG, opacity_rate=0.04, scale_rate=0.026, rotation_rate=0.005, nu_rate=0.05)
CONFIG = replace(CONFIG, opacity_penalty=0.001, scale_penalty=0.008, churn=0.015)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    root = tmp_path_factory.mktemp("capture")
    scenes.write_colmap(root)
    return nsss.read_capture(root)


def floor_model():
    """Grey blobs on the captured floor, a tenth of them so faint and small that they stay dead."""
    random, count = np.random.default_rng(0), 120
    model = nsss.Mixture(
        means=random.uniform(-1, 1, (count, 3)) * (1.5, 1.5, 0.05),
        log_scales=random.uniform(-2.2, -1.6, (count, 3)),
        quaternions=random.normal(size=(count, 4)),
        raw_opacities=random.uniform(0.3, 1, count),
        log_nus=random.uniform(0, 5, count),
        harmonics=np.zeros((count, 16, 3)),
    )
    model.raw_opacities[::10] = 0
    return replace(model, **{name: array.astype(np.float32) for name, array in model.arrays().items()})


def test_a_run_with_recycling_matches_the_cpu(cuda_device, capture):
    def run(device):
        losses = []
        config = replace(CONFIG, device=device)
        model = nsss.fit(capture, config, lambda progress: losses.append(progress.loss), init=floor_model())
        return model, losses

    (found, losses), (expected, expected_losses) = run(cuda_device), run("cpu")

    assert len(found) == len(expected) == CONFIG.components
    assert (np.abs(on_host(found.opacities)) >= DEAD_OPACITY).all(), "the dead were not recycled"
    assert losses[-1] < 0.8 * losses[0]
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-3)
    for name, array in expected.arrays().items():
        errors = np.abs(on_host(found.arrays()[name]) - array)
        assert np.quantile(errors, 0.95) < 2e-3 and errors.max() < 0.02, (name, errors.max())
    images = [on_host(nsss.render(model, capture.views[0].camera)) for model in (found, expected)]
    assert np.abs(images[0] - images[1]).max() <= 2 / 255


@pytest.mark.parametrize("corrects", [False, True])
def test_the_host_waits_only_to_read_the_loss_and_to_hold_a_round(corrects, emulated_gpu, capture):
    waited, config = set(), replace(CONFIG, device="cuda", exposure=corrects, refine_poses=corrects)

    def note_waits(progress):
        if meter.pop("waits", 0):
            waited.add(progress.step)

    nsss.fit(capture, config, note_waits, init=floor_model())
    assert waited == {1, 11, LOSS_INTERVAL, 21, CONFIG.steps} | ({22} if corrects else set())


def test_a_run_folder_is_written_from_the_gpu_and_resumed_on_it(cuda_device, capture, tmp_path):
    config = replace(CONFIG, device=cuda_device, steps=4, holdout=3, checkpoint_seconds=0)

    def crash(progress):
        if progress.step == 2:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        nsss.fit(capture, config, crash, output=tmp_path / "run")
    steps = []
    model = nsss.fit(
        capture, config, lambda each: steps.append(each.step), output=tmp_path / "run", resume=True
    )

    assert steps == [2, 3, 4]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["device"] == "cuda"
    np.testing.assert_array_equal(nsss.load(tmp_path / "run").harmonics, on_host(model.harmonics))
