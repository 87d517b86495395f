"""PSNR and SSIM, against their definitions in float64."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import nsss
from nsss.channels import to_8_bit
from nsss.evaluate.scores import score_image
from nsss.photo import Photo
from tests.capture import scenes
from tests.train.runs import fit, write_floor

BLACK = (0.0, 0.0, 0.0)


def pictures(shape=(23, 37)):
    random = np.random.default_rng(0)
    photo = random.integers(0, 256, (*shape, 3), np.uint8)
    return (photo / 255 + random.normal(0, 0.1, photo.shape)).astype(np.float32), photo


def reference_ssim(x, y):
    def mean(image):
        return gaussian_filter(image, 1.5, mode="constant", radius=5, axes=(0, 1))

    mx, my = mean(x), mean(y)
    spread, shared = mean(x * x + y * y) - mx**2 - my**2, mean(x * y) - mx * my
    return np.mean(
        (2 * mx * my + 0.01**2) * (2 * shared + 0.03**2) / (mx**2 + my**2 + 0.01**2) / (spread + 0.03**2)
    )


@pytest.mark.parametrize("shape", [(23, 37), (1, 1), (40, 3)])
def test_scores_are_those_of_the_8_bit_render(shape):
    image, photo = pictures(shape)
    found, x, y = (
        score_image("", image, Photo.of(photo), BLACK),
        np.rint(image.clip(0, 1) * 255.0),
        photo / 255,
    )
    x = x.astype(float) / 255
    assert found.psnr == pytest.approx(-10 * np.log10(np.mean((x - y) ** 2)))
    assert found.ssim == pytest.approx(reference_ssim(x, y), abs=1e-4)


def test_masked_pixels_change_no_score():
    (image, colour), mask = pictures(), np.ones((23, 37), bool)
    mask[5:12, 8:20] = False
    photo = Photo.of(colour, mask=mask)
    found = score_image("", image, photo, BLACK)
    assert score_image("", np.where(mask[..., None], image, np.float32(1)), photo, BLACK) == found
    errors = (to_8_bit(image) / 255 - colour / 255)[mask]
    assert found.psnr == pytest.approx(-10 * np.log10(np.mean(errors**2)))


def test_a_photo_with_alpha_is_scored_over_the_background():
    empty, white = (
        Photo.of(np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9), np.uint8)),
        np.ones((9, 9, 3), "f4"),
    )
    assert score_image("", white, empty, (1.0, 1.0, 1.0)).psnr == 100
    assert score_image("", white, empty, BLACK).psnr == 0


@pytest.mark.filterwarnings("error")
def test_overflowed_pixels_become_black_or_white():
    assert to_8_bit(np.array([np.nan, -np.inf, np.inf, 0.5], "f4")).tolist() == [0, 0, 255, 128]


def test_views_are_averaged_and_a_wholly_masked_one_is_left_out(tmp_path):
    scenes.save(write_floor(tmp_path) / "masks/a.png", np.zeros((36, 48), np.uint8))
    capture = nsss.read_capture(tmp_path)
    model = fit(replace(capture, holdout=0), steps=5)
    scores = nsss.score(model, capture.views)
    assert [view.name for view in scores.views] == ["b.png", "c.png"]
    assert scores.psnr == pytest.approx(np.mean([view.psnr for view in scores.views]))
    with pytest.raises(nsss.NsssError, match="nothing to score"):
        nsss.score(model, capture.test)
