"""Odd captures train as well as ordinary ones."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.train import additions
from tests.capture import scenes
from tests.train.runs import as_bytes, fit, is_finite, psnr, write_floor

SETTINGS = {"steps": 200, "components": 1000}
SEED_SPREAD = 0.7  # dB on the training views; rounding differently is like another seed


@pytest.fixture(scope="module")
def usual(toy):
    return psnr(fit(toy, **SETTINGS), toy.train)


def placed(view, centre):
    return replace(view, camera=replace(view.camera, translation=-view.camera.rotation @ centre))


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e3, 0), (1, np.array([612345.6, 5345678.9, 287]))])
def test_units_and_origin_change_neither_quality_nor_alignment(toy, usual, tmp_path, scale, shift):
    views = [placed(view, view.camera.centre * scale + shift) for view in toy.views]
    capture = replace(toy, views=views, points=toy.points * scale + shift)
    fit(capture, output=tmp_path, **SETTINGS)
    quality = psnr(nsss.load(tmp_path), capture.train)
    assert quality == pytest.approx(usual, abs=SEED_SPREAD)
    assert psnr(fit(capture, init=tmp_path, steps=20, components=1000), capture.train) > quality


def test_a_stray_camera_and_stray_points_cost_no_quality(toy):
    stray = replace(placed(toy.views[1], -1e4 * toy.views[1].camera.centre), name="stray.png")
    points = toy.points.copy()
    points[::500] *= 1e6
    model = fit(replace(toy, views=[*toy.views, stray], points=points, holdout=0), **SETTINGS)
    assert psnr(model, toy.train) > psnr(fit(toy, holdout=0, **SETTINGS), toy.train) - SEED_SPREAD


def test_a_lone_point_beside_a_camera_does_not_start_as_fog(toy):
    camera = toy.train[0].camera
    lone = camera.centre + np.array([0.6, 0, 0.8]) @ camera.rotation
    capture = replace(toy, points=np.vstack([lone, toy.points[:500]]), colours=toy.colours[:501])
    model = nsss.Trainer(capture, nsss.Config(device="cpu", **SETTINGS)).model()
    distances = np.linalg.norm(model.means - lone, axis=1)
    assert distances.min() < 1e-4 and model.scales[distances.argmin()].max() < 0.101


def test_what_passes_through_two_photos_leaves_less_of_a_ghost(toy, monkeypatch):
    def crossed(view):
        picture = view.photo().over()
        picture[:16, 16:32] = 255, 0, 255
        return nsss.View.of(view.name, view.camera, picture)

    def ghost():
        model = fit(capture, steps=400, components=1000)
        images = [nsss.render(model, view.camera) - view.photo().over() / 255 for view in visited]
        return np.abs(images)[:, :16, 16:32].mean()

    visited = toy.train[2], toy.train[9]
    capture = nsss.Capture.of([crossed(v) if v in visited else v for v in toy.train], toy.points)
    doubting = ghost()
    monkeypatch.setattr(additions, "OWN", additions.OWN._replace(doubt=0.0))
    assert doubting < ghost() / 2


def test_points_guessed_from_the_photos_beat_random_ones(toy):
    centres = np.array([view.camera.centre for view in toy.views])
    cube = np.random.default_rng(0).uniform(-1, 1, toy.points.shape) * np.abs(centres).max()
    guessed = fit(replace(toy, points=toy.points[:0], colours=toy.colours[:0]), **SETTINGS)
    assert psnr(guessed, toy.test) > psnr(fit(replace(toy, points=cube), **SETTINGS), toy.test) + 1


@pytest.mark.parametrize("budget", [1, 17, 100])
def test_the_budget_binds_the_starting_points(floor, budget):
    counts = set()
    fit(floor, lambda progress: counts.add(progress.components), components=budget, growth_stop=0)
    assert max(counts) == budget


ODD = {
    "duplicate points": lambda c: replace(c, points=c.points[np.arange(150) // 5]),
    "one point many times": lambda c: replace(c, points=np.zeros((150, 3))),
    "a point at a camera": lambda c: replace(c, points=np.vstack([c.train[0].camera.centre, c.points[1:]])),
    "one photo": lambda c: replace(c, views=c.views[:1]),
    "one photo and no points": lambda c: replace(
        c, views=c.views[:1], points=c.points[:0], colours=c.colours[:0]
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("oddity", ODD)
def test_a_degenerate_capture_still_learns(floor, tmp_path, oddity):
    capture = ODD[oddity](floor)
    model = fit(capture, output=tmp_path)
    assert psnr(model, capture.train) > psnr(fit(capture, steps=1), capture.train) + 1


def test_every_component_may_fade(tmp_path):
    for photo in (write_floor(tmp_path) / "images").iterdir():
        scenes.save(photo, np.zeros((36, 48, 3), np.uint8))
    model = fit(nsss.read_capture(tmp_path), steps=150, opacity_penalty=1000, opacity_rate=0.02)
    assert is_finite(model) and np.median(np.abs(model.opacities)) < 0.01


@pytest.mark.parametrize("max_size", [0, 1])
def test_photos_of_mixed_sizes_down_to_one_pixel(tmp_path, max_size):
    photo = write_floor(tmp_path / "data") / "images/b.png"
    Image.open(photo).resize((24, 18)).save(photo)
    capture = nsss.read_capture(tmp_path / "data", max_size=max_size)
    model, start = fit(capture, output=tmp_path / "run"), fit(capture, steps=1)
    assert all(psnr(model, [view]) > psnr(start, [view]) + 1 for view in capture.train)


def test_what_lies_under_a_mask_changes_nothing(tmp_path):
    root, mask = write_floor(tmp_path), np.full((36, 48), 255, np.uint8)
    mask[10:20, 10:30] = 0
    scenes.save(root / "masks/b.png", mask)
    clean = as_bytes(fit(nsss.read_capture(root)))
    scenes.save(root / "images/b.png", np.asarray(Image.open(root / "images/b.png")) & mask[..., None])
    assert as_bytes(fit(nsss.read_capture(root))) == clean


def test_masks_that_hide_everything_are_refused(tmp_path):
    for name in scenes.NAMES:
        scenes.save(tmp_path / "masks" / name, np.zeros((36, 48), np.uint8))
    with pytest.raises(nsss.NsssError, match="Black means ignore"):
        fit(nsss.read_capture(write_floor(tmp_path)))


def test_transparent_pixels_become_empty_space_and_not_black_paint(tmp_path):
    root, alpha = write_floor(tmp_path), np.full((36, 48), 255, np.uint8)
    alpha[:, :24] = 0
    scenes.save(root / "images/a.png", np.dstack([Image.open(root / "images/a.png"), alpha]))
    capture = nsss.read_capture(root)
    model = fit(replace(capture, views=capture.views[:1]), steps=300, background="white")
    assert nsss.render(model, capture.views[0].camera)[:, :20].mean() == pytest.approx(1, abs=0.05)


def test_of_three_cameras_none_is_a_stray_because_the_others_stand_close(tmp_path):
    scenes.write_photos(tmp_path)
    capture = nsss.read_capture(scenes.write_json(tmp_path / "transforms.json", **scenes.lens_keys()))
    model = fit(capture, holdout=0)
    assert min(psnr(model, [view]) for view in capture.views) > 18
