"""Each channel against the oracle's weights."""

from dataclasses import replace

import numpy as np
import pytest

from nsss.channels import MIN_COVERAGE, Painter
from nsss.errors import NsssError
from nsss.parameters import MAX_NU
from tests import oracle
from tests.scenes import random_model, subset, tilted_camera

CAMERA = tilted_camera()
MODEL = random_model(CAMERA, background=(0.2, 0.5, 0.9))
CHANNELS = ["rgb", "depth", "alpha", "nu", "scoops"]


def expected(model, camera, channel):
    """The channel's values, and where the cover is thick enough for a mean to be well conditioned."""
    frame = oracle.draw(model, camera)
    weights, order = frame.alphas * frame.transmittances[:-1], frame.choices.order
    alpha = 1 - frame.transmittances[-1]

    def mean(quantity):
        return np.tensordot(quantity[order], weights, 1) / np.where(alpha >= MIN_COVERAGE, alpha, np.nan)

    values = {
        "rgb": frame.image,
        "alpha": alpha,
        "scoops": -weights.clip(max=0).sum(axis=0),
        "depth": mean(camera.pixels_of(model.origin + model.means)[1]).clip(min=0),
        "nu": np.exp(mean(model.log_nus).clip(0, np.log(MAX_NU))),
    }
    return values[channel], alpha > (0.2 if channel in ("depth", "nu") else -np.inf)


def moved(model, camera, scale, origin):
    """The same scene in other units, at another place."""
    model = replace(
        model,
        means=model.means * np.float32(scale),
        log_scales=model.log_scales + np.float32(np.log(scale)),
        settings=replace(model.settings, near=model.settings.near * scale),
        origin=np.array(origin, float),
    )
    return model, replace(camera, translation=camera.translation * scale - camera.rotation @ model.origin)


@pytest.mark.parametrize("channel", CHANNELS)
def test_values_match_the_oracle(channel, device):
    values, (truth, sound) = Painter(MODEL, channel, device).values(CAMERA), expected(MODEL, CAMERA, channel)
    assert values.dtype == np.float32 and values.shape == truth.shape and sound.mean() > 0.3
    np.testing.assert_allclose(values[sound], truth[sound], rtol=1e-3, atol=1e-4)


def test_scoops_make_alpha_negative_and_leave_no_depth_there():
    alpha, depth = (Painter(MODEL, channel).values(CAMERA) for channel in ("alpha", "depth"))
    assert alpha.min() < -0.1
    assert np.array_equal(np.isnan(depth), alpha < MIN_COVERAGE)
    assert not Painter(MODEL, "depth")(CAMERA)[alpha <= 0].any()


@pytest.mark.parametrize(("scale", "origin"), [(1e-5, (0, 0, 0)), (1e4, (0, 0, 0)), (1, (5e5, 4e6, 90))])
def test_depth_is_in_the_models_units_wherever_it_stands(scale, origin):
    model, camera = moved(MODEL, CAMERA, scale, origin)
    truth, sound = expected(MODEL, CAMERA, "depth")
    np.testing.assert_allclose(Painter(model, "depth").values(camera)[sound], truth[sound] * scale, rtol=1e-3)
    assert np.abs(Painter(model, "depth")(camera).astype(int) - Painter(MODEL, "depth")(CAMERA)).mean() < 0.1


def test_depth_follows_the_camera_but_its_colour_scale_does_not():
    painter, further = Painter(MODEL, "depth"), replace(CAMERA, translation=CAMERA.translation - (0, 0, -2))
    away = replace(CAMERA, translation=CAMERA.translation - (0, 0, 100))
    assert not painter(away).any() and painter.depth_range is None
    first, scale = painter(CAMERA), painter.depth_range
    truth, sound = expected(MODEL, further, "depth")
    np.testing.assert_allclose(painter.values(further)[sound], truth[sound], rtol=1e-3)
    assert not np.array_equal(painter(further), Painter(MODEL, "depth")(further))
    assert painter.depth_range == scale and np.array_equal(painter(CAMERA), first)


@pytest.mark.parametrize(
    ("nu", "kernel", "colour"),
    [(1, "student", (232, 64, 42)), (4, "student", (143, 214, 168)), (1, "gaussian", (42, 57, 147))],
)
def test_nu_has_a_fixed_colour_scale(nu, kernel, colour):
    model = random_model(CAMERA, 200, nus=(nu, nu), opacities=(0.9, 0.99), sizes=(5, 9), kernel=kernel)
    np.testing.assert_allclose(np.median(Painter(model, "nu")(CAMERA), axis=(0, 1)), colour, atol=2)


@pytest.mark.parametrize("channel", CHANNELS)
def test_an_empty_model_shows_its_background_or_black(channel):
    picture = Painter(subset(MODEL, slice(0)), channel)(CAMERA)
    assert picture.dtype == np.uint8 and picture.shape == (37, 53, 3)
    assert (picture == ((51, 128, 230) if channel == "rgb" else 0)).all()


def test_without_scoops_their_channel_is_black():
    assert Painter(MODEL, "scoops")(CAMERA).max() > 200
    assert not Painter(subset(MODEL, MODEL.raw_opacities > 0), "scoops")(CAMERA).any()


def test_an_unknown_channel_is_refused():
    with pytest.raises(NsssError, match=r"no channel 'normal'\. Choose from rgb, depth"):
        Painter(MODEL, "normal")
