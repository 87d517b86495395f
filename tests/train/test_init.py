"""Carrying a finished model further."""

import numpy as np
import pytest

import nsss
from nsss.train.additions import OWN, SSIM_WEIGHT
from tests import oracle
from tests.train.runs import fit


def loss(model, views):
    """What training descends. Ten cautious steps move the PSNR by less than its rounding to 8 bits does."""
    return sum(
        oracle.loss(nsss.render(model, view.camera), view.photo(), (0, 0, 0), SSIM_WEIGHT, OWN.squared_weight)
        for view in views
    )


@pytest.fixture(scope="module")
def finished(toy):
    return fit(toy, steps=500, components=800)


@pytest.mark.parametrize("steps", [10, 100])
@pytest.mark.parametrize("layout", ["nsss", "sss", "3dgs"])
def test_even_a_short_run_improves_a_model_of_any_layout(toy, finished, tmp_path, layout, steps):
    finished.save(tmp_path / "start.ply", layout)
    start = nsss.load(tmp_path / "start.ply")
    better = fit(toy, init=tmp_path / "start.ply", steps=steps, components=None)
    assert loss(better, toy.train) < loss(start, toy.train)
    assert better.settings.blur == start.settings.blur


def test_the_budget_keeps_the_most_opaque_components(toy, finished):
    before = finished.raw_opacities.copy()
    smaller = fit(toy, init=finished, steps=1, components=100, opacity_rate=0)
    np.testing.assert_array_equal(np.sort(np.abs(smaller.raw_opacities)), np.sort(np.abs(before))[-100:])
    np.testing.assert_array_equal(finished.raw_opacities, before)
