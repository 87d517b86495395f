"""Starting points from stereo matching."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from nsss.camera import Camera
from nsss.photo import Photo
from nsss.start.dense import dense_points
from nsss.start.depth_maps import grid_rays

CAMERAS = [
    Camera(96, 72, 80.0, 80.0, 48.0, 36.0, translation=np.array([x, 0, 0])) for x in np.linspace(-1, 1, 5)
]
TEXTURE = 128 + 500 * gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), 1.5)
BLUE, NO_POINTS = (90, 140, 250), np.empty((0, 3))
ON_THE_WALL = np.random.default_rng(0).uniform((-3, 0, 5), (3, 2, 5), (99, 3))


def wall(top=-9.0, blank_below=9.0, alpha_above=255):
    """Photos of a patterned wall at depth 5, under a blue sky. y runs down."""
    photos = []
    for camera in CAMERAS:
        x, y, _ = (camera.centre + 5 * grid_rays(camera)).T.reshape(3, 72, 96)
        grey = np.where(y > blank_below, 128, map_coordinates(TEXTURE, [100 + 16 * y, 100 + 16 * x], order=1))
        colour = np.where(
            (y < top)[..., None], np.array(BLUE) * (alpha_above // 255), grey.clip(0, 255)[..., None]
        )
        photos.append(Photo.of(colour.astype(np.uint8), np.where(y < top, alpha_above, 255).astype(np.uint8)))
    return photos


def points_of(photos, known=NO_POINTS, cameras=CAMERAS):
    return dense_points(cameras, photos, known, 4000, np.random.default_rng(0))


def test_points_lie_on_the_wall_also_where_it_is_blank_or_one_photo_alone_sees_it():
    points, _ = points_of(wall(blank_below=1.0))
    assert len(points) == 4000 and np.mean(np.abs(points[:, 2] - 5) < 0.15) > 0.9
    for part in (points[points[:, 1] > 1.4], points[np.abs(points[:, 0]) > 3.6]):
        assert len(part) > 10 and np.median(part[:, 2]) == pytest.approx(5, rel=0.05)


def test_the_sky_gets_far_points_of_its_colour():
    points, colours = points_of(wall(top=-0.3), ON_THE_WALL)
    sky = points[(colours == BLUE).all(axis=1) & (points[:, 1] / points[:, 2] < -0.15)]
    assert len(sky) > 20 and np.median(sky[:, 2]) > 15


def test_a_grey_wall_above_the_horizon_is_no_sky():
    photos = [Photo.of(np.where((p.over() == BLUE).all(2)[..., None], 150, p.over())) for p in wall(top=-0.3)]
    assert np.quantile(points_of(photos, ON_THE_WALL)[0][:, 2], 0.99) < 6


def test_what_no_other_photo_confirms_lies_at_the_sparse_points_depth():
    points, _ = points_of(wall()[:1], ON_THE_WALL, CAMERAS[:1])
    np.testing.assert_allclose(points[:, 2], 5, rtol=0.01)


def test_none_are_added_where_there_are_sparse_points():
    left_half = np.random.default_rng(0).uniform((-5, -3, 5), (0, 3, 5), (20_000, 3))
    points, _ = points_of(wall(), left_half)
    assert 1500 < len(points) < 2500 and np.mean(points[:, 0] > 0) > 0.99


def test_empty_space_gets_none():
    points, _ = points_of(wall(top=0.0, alpha_above=0))
    assert (points[:, 1] > -0.1).all()


def test_one_photo_still_gives_points_in_front_of_it():
    points, _ = points_of(wall()[:1], cameras=CAMERAS[:1])
    assert np.isfinite(points).all() and CAMERAS[0].sees(points).all()
