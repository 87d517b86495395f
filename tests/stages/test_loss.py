"""Each back end's loss, and its gradient at every pixel, against the oracle's."""

import numpy as np
import pytest

from nsss.camera import Camera
from nsss.devices import open_backend
from nsss.parameters import SH_CONSTANT, on_host
from nsss.photo import Photo
from nsss.rendering import draw
from tests import oracle
from tests.scenes import points_at, random_model, random_photo
from tests.stages.frames import read, tables_of

SKY = (0.2, 0.5, 0.9)
OPACITY = 0.9


def camera_of(width, height):
    return Camera(width, height, 1024.0, 1024.0, width / 2, height / 2)


def colours_near(photo, seed=0):
    picture = photo.over(SKY) / 255
    return (picture + np.random.default_rng(seed).normal(0, 0.1, picture.shape)).clip(0.01, 1.2)


def evaluate(backend, colours, photo, ssim_weight=0.2):
    """The image and the loss's gradient by it.

    Each pixel holds one tiny splat, whose colour's gradient gives away the pixel's.
    """
    height, width, _ = colours.shape
    camera, count = camera_of(width, height), width * height
    model = random_model(camera, count, sh_degree=0, kernel="gaussian", background=SKY)
    pixels = np.indices((height, width))[::-1].reshape(2, -1).T + 0.5
    model.means[:] = points_at(camera, pixels, np.ones(count))
    model.log_scales[:], model.raw_opacities[:] = np.log(0.1 / camera.fx), np.arctanh(OPACITY)
    model.harmonics[:, 0] = (colours.reshape(-1, 3) - 0.5) / SH_CONSTANT

    draw(backend, tables_of(model, backend).parameters, count, camera, model.settings)
    image = on_host(backend.image())
    backend.loss(photo, ssim_weight)
    backend.blend_backward()
    d_harmonics = read(backend.project_backward(), count).harmonics
    return image, d_harmonics[:, 0].reshape(colours.shape) / (OPACITY * SH_CONSTANT)


def check(backend, photo, ssim_weight=0.2):
    image, d_image = evaluate(backend, colours_near(photo), photo, ssim_weight)
    assert backend.take_loss() == pytest.approx(oracle.loss(image, photo, SKY, ssim_weight), rel=1e-5)
    # Along a standard normal direction an error shows at about its own length, wherever it lies.
    for direction in np.random.default_rng(0).normal(size=(4, *image.shape)):
        after, before = (oracle.loss(image + h * direction, photo, SKY, ssim_weight) for h in (1e-8, -1e-8))
        assert abs(np.sum(d_image * direction) - (after - before) / 2e-8) <= 1e-4 * np.linalg.norm(d_image)


@pytest.mark.parametrize("size", [(1, 1), (7, 4), (16, 16), (32, 32), (70, 19), (21, 150)])
def test_each_size(size, device):
    check(open_backend(device), random_photo(camera_of(*size)))


@pytest.mark.parametrize(("masked", "translucent"), [(True, False), (False, True), (True, True)])
def test_masks_and_alpha(masked, translucent, device):
    check(open_backend(device), random_photo(camera_of(37, 35), masked=masked, translucent=translucent))


@pytest.mark.parametrize("ssim_weight", [0.0, 1.0])
def test_each_term_alone(ssim_weight, device):
    check(open_backend(device), random_photo(camera_of(23, 18)), ssim_weight)


def test_a_frame_leaves_nothing_behind_for_the_next(device):
    backend = open_backend(device)
    for size in [(50, 40), (13, 9), (33, 20)]:
        check(backend, random_photo(camera_of(*size), masked=True))


def test_masked_pixels_change_nothing(device):
    backend, photo = open_backend(device), random_photo(camera_of(23, 18), masked=True)
    colours = colours_near(photo)
    _, d_image = evaluate(backend, colours, photo)
    loss = backend.take_loss()

    texels = photo.texels.copy()
    colours[~photo.mask], texels[~photo.mask, :3] = 50.0, 200
    np.testing.assert_array_equal(evaluate(backend, colours, Photo(texels))[1], d_image)
    assert backend.take_loss() == pytest.approx(loss, rel=1e-6)
    assert not d_image[~photo.mask].any() and d_image[photo.mask].all()


def test_a_wholly_masked_photo_has_no_loss(device):
    backend, photo = open_backend(device), Photo(np.zeros((9, 13, 4), np.uint8))
    assert not evaluate(backend, colours_near(photo), photo)[1].any()
    assert backend.take_loss() == 0


def test_take_loss_gives_the_mean_since_the_last_call(device):
    backend, losses = open_backend(device), []
    for seed in range(3):
        photo = random_photo(camera_of(13 + seed, 9), seed=seed)
        losses.append(oracle.loss(evaluate(backend, colours_near(photo, seed), photo)[0], photo, SKY))
        if seed == 0:
            assert backend.take_loss() == pytest.approx(losses.pop(), rel=1e-5)
    assert backend.take_loss() == pytest.approx(np.mean(losses), rel=1e-5)


def test_a_photo_of_another_size_is_refused(device):
    with pytest.raises(ValueError, match="camera"):
        evaluate(open_backend(device), np.ones((9, 13, 3)), random_photo(camera_of(9, 13)))
