"""The kernels that serve several ranks, in one process: so they run on a real GPU where there is just one."""

import itertools
from dataclasses import replace

import numpy as np

from nsss.parameters import on_host
from nsss.primitives import unflatten
from nsss.stages.footprint import Projected
from nsss.stages.projection import viewpoint
from nsss.train.presets import PAPER
from nsss.train.schedule import settings_at
from tests.scenes import random_model, tilted_camera
from tests.stages.driving import backend_on, backward, draw, image_of, tables_of

CAMERA = tilted_camera(70, 41)
MODEL = random_model(CAMERA, 151, sizes=(1.5, 16), opacities=(-0.4, 0.98), overhang=0.5)
D_IMAGE = np.random.default_rng(0).normal(size=(41, 70, 3)).astype(np.float32)
VIEW = viewpoint(CAMERA, MODEL.settings)
DEPTH = unflatten(Projected, itertools.count()).splat.depth  # its place among a splat's numbers


def adopt(backend, rows):
    return backend.rasterise(backend.adopt(rows, VIEW), MODEL.settings.background)


def test_splats_that_are_sent_and_returned_give_the_step_that_those_at_home_do(device):
    settings = settings_at(replace(PAPER, steps=100, lazy_colour=True), 1, len(MODEL))
    home, away = backend_on(device), backend_on(device, sharded=True)
    expected, found = tables_of(MODEL, home), tables_of(MODEL, away)
    at_home = draw(home, expected.parameters, len(MODEL), CAMERA, MODEL.settings)
    expected_d_view = home.update(backward(home, at_home, CAMERA, D_IMAGE), expected, settings, 1, 0)

    rows, (count,), shard = away.pack(found.parameters, len(MODEL), [VIEW])
    assert 20 < count == len(rows) < len(MODEL)
    raster = adopt(away, rows.copy())
    shard.sums[...] = away.sum_rows(backward(away, raster, CAMERA, D_IMAGE))
    d_view = away.update(shard, found, settings, 1, 0)

    images = image_of(raster, CAMERA), image_of(at_home, CAMERA)
    for ours, theirs in [images, (d_view, expected_d_view), (found.first, expected.first)]:
        np.testing.assert_allclose(on_host(ours), on_host(theirs), atol=1e-4 * np.abs(on_host(theirs)).max())


def test_a_blank_splat_draws_nothing_and_gets_no_sums(device):
    backend = backend_on(device, sharded=True)
    rows = backend.pack(tables_of(MODEL, backend).parameters, len(MODEL), [VIEW])[0]
    expected = image_of(adopt(backend, rows[1::2].copy()), CAMERA)

    rows[::2] = np.nan
    rows[::2, DEPTH] = 0
    raster = adopt(backend, rows)
    np.testing.assert_array_equal(image_of(raster, CAMERA), expected)
    sums = on_host(backend.sum_rows(backward(backend, raster, CAMERA, D_IMAGE)))
    assert not sums[::2].any() and sums[1::2].any() and np.isfinite(sums).all()
