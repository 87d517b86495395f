"""Each photo's exposure: how a held-out one gets its own, and how a model keeps them."""

from dataclasses import replace

import numpy as np
import pytest

import nsss
from nsss.corrections.neighbours import expected_gains
from nsss.exposures import NEUTRAL, Exposures
from nsss.files.exposures import MOST_PHOTOS, as_stored
from tests.scenes import random_model, tilted_camera


def ring(count):
    cameras = [
        nsss.Camera(2, 2, 1, 1, 1, 1, translation=[np.cos(a), np.sin(a), 0]) for a in np.linspace(0, 6, count)
    ]
    views = [nsss.View.of(f"{i:04}", camera, np.zeros((2, 2, 3))) for i, camera in enumerate(cameras)]
    return nsss.Capture.of(views).split(8)


def test_a_drift_is_followed_and_random_jumps_are_not():
    capture, is_test = ring(200), np.arange(200) % 8 == 0
    drift = np.exp(0.3 * np.sin(np.arange(200)[:, None] / 15 + [0, 1, 2]))
    np.testing.assert_allclose(
        expected_gains(capture.train, capture.test, drift[~is_test])[176:], drift[is_test][1:], rtol=0.03
    )
    jumps = np.exp(np.random.default_rng(0).normal(0, 0.2, (175, 3)))
    np.testing.assert_allclose(expected_gains(capture.train, capture.test, jumps)[175:], 1, rtol=0.04)


def test_a_held_out_photo_s_pixels_play_no_part(toy):
    blank = [nsss.View.of(view.name, view.camera, np.zeros((36, 48, 3))) for view in toy.test]
    config = nsss.Config(steps=80, components=500, device="cpu")
    models = [nsss.fit(toy.with_views(toy.train, test), config) for test in (toy.test, blank)]
    assert (
        models[0].exposures == models[1].exposures and models[0].exposures.of(toy.test[0].camera) != NEUTRAL
    )


@pytest.mark.parametrize("format", ["nsss", "3dgs"])
def test_a_file_keeps_them_within_a_small_header(tmp_path, format):
    cameras, model = [view.camera for view in ring(MOST_PHOTOS + 9).views], random_model(tilted_camera())
    gains = np.exp(np.random.default_rng(0).normal(0, 0.08, (len(cameras), 3)))
    np.testing.assert_allclose(as_stored(gains), gains, rtol=0.007)
    model.exposures = Exposures(0.25).with_gains(cameras, as_stored(gains))
    model.save(tmp_path / "a.ply", format)
    found = nsss.load(tmp_path / "a.ply").exposures
    assert [found.of(camera) for camera in cameras] == [
        *map(model.exposures.of, cameras[:MOST_PHOTOS]),
        *[NEUTRAL._replace(vignette=0.25)] * 9,
    ]
    assert (
        found.of(cameras[0].resized(7, 7))
        == found.of(cameras[0])
        != found.of(replace(cameras[0], translation=[0, 0, 1]))
    )
    assert (tmp_path / "a.ply").read_bytes().index(b"end_header") < 4500


def test_damaged_ones_are_named(tmp_path):
    model = replace(
        random_model(camera := tilted_camera()), exposures=Exposures().with_gains([camera], [(1, 2, 1)])
    )
    model.save(path := tmp_path / "a.ply")
    path.write_bytes(path.read_bytes().replace(b"nsss exposures ", b"nsss exposures 00000"))
    with pytest.raises(nsss.NsssError, match="exposures cannot be read"):
        nsss.load(path)
