"""The kernels that serve several ranks, in one process: so they run on a real GPU where there is just one."""

from dataclasses import replace

import numpy as np

from nsss.devices import open_backend
from nsss.parameters import on_host
from nsss.rendering import draw
from nsss.stages.projection import viewpoint
from nsss.train.normalising import NormalisedFrame
from nsss.train.presets import PAPER
from nsss.train.schedule import settings_at
from nsss.train.state import first_state
from tests.scenes import random_model, tilted_camera

CAMERA = tilted_camera(70, 41)
MODEL = random_model(CAMERA, 151, sizes=(1.5, 16), opacities=(-0.4, 0.98), overhang=0.5)
D_IMAGE = np.random.default_rng(0).normal(size=(41, 70, 3)).astype(np.float32)
DEPTH = 11  # its place among a splat's numbers


def tables_on(backend):
    return first_state(backend, MODEL, NormalisedFrame((0, 0, 0), 1, 0.2), len(MODEL)).tables


def backward(backend):
    backend.set_image_gradient(D_IMAGE)
    backend.blend_backward()


def adopt(backend, splats):
    backend.adopt(splats, viewpoint(CAMERA, MODEL.settings))
    backend.bin()
    backend.blend(MODEL.settings.background)


def test_splats_that_are_sent_and_returned_give_the_step_that_those_at_home_do(device):
    settings = settings_at(replace(PAPER, steps=100, lazy_colour=True), 1, len(MODEL))
    home, away = open_backend(device), open_backend(device)
    expected, found, shard = tables_on(home), tables_on(away), away.shard()
    draw(home, expected.parameters, len(MODEL), CAMERA, MODEL.settings)
    backward(home)
    home.update(expected, settings, 1, 0)

    splats, (count,) = shard.project(found.parameters, len(MODEL), [viewpoint(CAMERA, MODEL.settings)])
    assert 20 < count == len(splats) < len(MODEL)
    adopt(away, splats.copy())
    backward(away)
    shard.returned_moments()[...] = away.moments()
    shard.update(found, settings, 1, 0)

    pairs = (away.image(), home.image()), (shard.view_gradients(), home.view_gradients())
    for ours, theirs in [*pairs, (found.first, expected.first)]:
        np.testing.assert_allclose(on_host(ours), on_host(theirs), atol=1e-4 * np.abs(on_host(theirs)).max())


def test_a_blank_splat_draws_nothing_and_gets_no_moments(device):
    backend = open_backend(device)
    table, view = tables_on(backend).parameters, viewpoint(CAMERA, MODEL.settings)
    splats = backend.shard().project(table, len(MODEL), [view])[0]
    adopt(backend, splats[1::2].copy())
    expected = on_host(backend.image())

    splats[::2] = np.nan
    splats[::2, DEPTH] = 0
    adopt(backend, splats)
    np.testing.assert_array_equal(on_host(backend.image()), expected)
    backward(backend)
    moments = on_host(backend.moments())[:, :10]
    assert not moments[::2].any() and moments[1::2].any() and np.isfinite(moments).all()
