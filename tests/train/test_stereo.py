"""Points for the parts of photos that have none."""

import numpy as np

from nsss.camera import Camera
from nsss.photo import Photo
from nsss.start.stereo import Stereo

CAMERAS = [Camera(120, 90, 100.0, 100.0, 60.0, 45.0, translation=np.array([x, 0, 0])) for x in (-0.1, 0, 0.1)]
BLANK = Photo.of(np.full((90, 120, 3), (90, 140, 250), np.uint8))


def wall(top, bottom):
    """Points at depth 5, between two heights. y runs down."""
    random = np.random.default_rng(0)
    return random.uniform((-4, top, 5), (4, bottom, 5), (6000, 3))


def filled(known, photo=BLANK):
    return Stereo(CAMERAS, [photo] * 3, np.random.default_rng(0)).fill_gaps(known)


def test_the_sky_gets_far_points_of_its_colour():
    points, colours = filled(wall(0, 3))
    assert len(points) > 100 and (points[:, 1] < 0).all()
    assert np.median(points[:, 2]) > 15
    assert (colours == (90, 140, 250)).all()


def test_below_the_horizon_a_blank_surface_carries_on():
    points, _ = filled(wall(-3, 0.5))
    assert len(points) > 100
    np.testing.assert_allclose(np.median(points[:, 2]), 5, rtol=0.05)


def test_photos_with_points_all_over_get_none():
    assert len(filled(wall(-3, 3))[0]) == 0


def test_empty_space_gets_none():
    empty = Photo.of(np.zeros((90, 120, 3), np.uint8), alpha=np.zeros((90, 120), np.uint8))
    assert len(filled(wall(0, 3), empty)[0]) == 0
