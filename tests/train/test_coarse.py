"""The half-size views that a run begins with."""

import numpy as np

from nsss.train.coarse import halved_camera, halved_photo
from tests.scenes import points_at, random_photo, tilted_camera

CAMERA = tilted_camera(101, 67)


def test_each_pixel_is_the_mean_of_four_and_the_camera_follows():
    photo = random_photo(CAMERA, translucent=True)
    camera, small = halved_camera(CAMERA), halved_photo(photo)
    assert (camera.width, camera.height) == (50, 33)
    means = photo.texels[:66, :100].reshape(33, 2, 50, 2, 4).mean(axis=(1, 3))
    assert np.abs(small.texels - means).max() <= 0.5
    pixels = np.array([[0.0, 0.0], [100.0, 66.0]])
    np.testing.assert_allclose(
        camera.pixels_of(points_at(CAMERA, pixels, np.ones(2)))[0], pixels / 2, atol=1e-9
    )


def test_one_ignored_pixel_is_enough_to_ignore_all_four():
    photo = random_photo(CAMERA, masked=True)
    expected = photo.mask[:66, :100].reshape(33, 2, 50, 2).all(axis=(1, 3))
    np.testing.assert_array_equal(halved_photo(photo).mask, expected)


def test_a_tiny_photo_stays_as_it_is():
    camera = tilted_camera(40, 1)
    photo = random_photo(camera)
    assert (halved_camera(camera), halved_photo(photo)) == (camera, photo)
