"""Each back end's loss, and its gradient at every pixel, against the oracle's."""

from functools import partial

import numpy as np
import pytest

import nsss
from nsss.autodiff.loss import LossWeights
from nsss.parameters import on_host
from nsss.photo import Photo
from nsss.stages.backend import LOSS_SUMS
from nsss.train.views import TrainingView
from tests import oracle
from tests.scenes import random_photo
from tests.stages.driving import backend_on

SKY, SQUARED = (0.2, 0.5, 0.9), 3.0
expected_loss_of = partial(oracle.loss, squared_weight=SQUARED)


def camera_of(width, height):
    return nsss.Camera(width, height, 1024.0, 1024.0, width / 2, height / 2)


def colours_near(photo, seed=0):
    picture = photo.over(SKY) / 255
    return (picture + np.random.default_rng(seed).normal(0, 0.1, picture.shape)).clip(0.01, 1.2)


def evaluate(backend, image, photo, ssim_weight=0.2, sums=None, doubt=0.0):
    """The loss and its gradient, from planes whose padding holds rubbish."""
    height, width, _ = image.shape
    planes = backend.zeros((3, height + -height % backend.padding, width + -width % backend.padding)) + np.nan
    planes[:, :height, :width] = backend.xp.asarray(image.transpose(2, 0, 1), "float32")
    sums = backend.zeros((LOSS_SUMS,)) if sums is None else sums
    d_planes = on_host(backend.loss(planes, photo, SKY, LossWeights(ssim_weight, SQUARED, doubt), sums))
    return on_host(sums).sum(dtype=float), d_planes[:, :height, :width].transpose(1, 2, 0).copy()


def check(backend, photo, ssim_weight=0.2):
    image = colours_near(photo).astype(np.float32)
    loss, d_image = evaluate(backend, image, photo, ssim_weight)
    assert loss == pytest.approx(expected_loss_of(image, photo, SKY, ssim_weight), rel=1e-5)
    # Along a standard normal direction an error shows at about its own length, wherever it lies.
    for direction in np.random.default_rng(0).normal(size=(4, *image.shape)):
        after, before = (
            expected_loss_of(image + h * direction, photo, SKY, ssim_weight) for h in (1e-8, -1e-8)
        )
        assert abs(np.sum(d_image * direction) - (after - before) / 2e-8) <= 1e-4 * np.linalg.norm(d_image)


@pytest.mark.parametrize("size", [(1, 1), (7, 4), (16, 16), (32, 32), (70, 19), (21, 150)])
def test_each_size(size, device):
    check(backend_on(device), random_photo(camera_of(*size)))


@pytest.mark.parametrize(("masked", "translucent"), [(True, False), (False, True), (True, True)])
def test_masks_and_alpha(masked, translucent, device):
    check(backend_on(device), random_photo(camera_of(37, 35), masked=masked, translucent=translucent))


@pytest.mark.parametrize("ssim_weight", [0.0, 1.0])
def test_each_term_alone(ssim_weight, device):
    check(backend_on(device), random_photo(camera_of(23, 18)), ssim_weight)


def test_an_image_leaves_nothing_behind_for_the_next(device):
    backend = backend_on(device)
    for size in [(50, 40), (13, 9), (33, 20)]:
        check(backend, random_photo(camera_of(*size), masked=True))


def test_masked_pixels_change_nothing(device):
    backend, photo = backend_on(device), random_photo(camera_of(23, 18), masked=True)
    colours = colours_near(photo)
    loss, d_image = evaluate(backend, colours, photo)

    texels = photo.texels.copy()
    colours[~photo.mask], texels[~photo.mask, :3] = 50.0, 200
    changed_loss, changed = evaluate(backend, colours, Photo(texels))
    np.testing.assert_array_equal(changed, d_image)
    assert changed_loss == pytest.approx(loss, rel=1e-6)
    assert not d_image[~photo.mask].any() and d_image[photo.mask].all()


def test_a_wholly_masked_photo_has_no_loss(device):
    backend, photo = backend_on(device), Photo(np.zeros((9, 13, 4), np.uint8))
    loss, d_image = evaluate(backend, colours_near(photo), photo)
    assert loss == 0 and not d_image.any()


@pytest.mark.parametrize("size", [(5, 3), (32, 32), (70, 37)])
def test_a_block_whose_colour_is_far_off_is_doubted_and_noise_is_not(size, device):
    backend, photo = backend_on(device), random_photo(camera_of(*size), masked=True, translucent=True)
    image = oracle.target(photo, SKY) + np.random.default_rng(0).normal(0, 0.1, (*size[::-1], 3))
    image[:16, :16] += 0.5, -0.4, 0.6
    (loss, plain), (same_loss, doubted) = (evaluate(backend, image, photo, doubt=doubt) for doubt in (0, 14))
    trust = oracle.trust(image, photo, SKY, 14)
    np.testing.assert_allclose(doubted, plain * trust[..., None], rtol=1e-5)
    assert same_loss == pytest.approx(loss, rel=1e-6)
    assert (trust[16:] > 0.95).all() and (trust[0, 0] < 0.2 or size == (5, 3))


def test_losses_add_up(device):
    backend, total = backend_on(device), 0
    sums = backend.zeros((LOSS_SUMS,))
    for seed in range(3):
        photo = random_photo(camera_of(13 + seed, 9), seed=seed)
        total += expected_loss_of(colours_near(photo, seed), photo, SKY)
        assert evaluate(backend, colours_near(photo, seed), photo, sums=sums)[0] == pytest.approx(
            total, rel=1e-5
        )


def test_photo_loss_is_the_back_end_s_own(device):
    backend, camera = backend_on(device), camera_of(37, 35)
    photo = random_photo(camera, masked=True, translucent=True)
    image, view = colours_near(photo), TrainingView("a", camera, SKY, LossWeights(0.35, SQUARED), photo)
    loss, d_image = nsss.photo_loss(backend.xp.asarray(image), view)
    expected_loss, expected = evaluate(backend, image, photo, 0.35)
    assert loss == pytest.approx(expected_loss, rel=1e-6)
    np.testing.assert_array_equal(on_host(d_image), expected)
    with pytest.raises(ValueError, match="37×35"):
        nsss.photo_loss(backend.xp.asarray(image[1:]), view)
