"""Exposure and poses that are learned per photo."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nsss
from nsss.corrections.learning import GAINS, POSE, Corrections
from nsss.corrections.pose_metric import pixel_bases, without_shared_motion
from nsss.exposures import Exposures
from nsss.runs.corrections_file import read_corrections, refined
from nsss.sample import write_sample
from nsss.train.presets import PAPER
from tests.cli.commands import refusal, succeed
from tests.train.runs import as_bytes, fit, psnr, stop

RUN = {"steps": 700, "components": 1500}
BOTH = {"exposure": True, "refine_poses": True}
NEITHER = dict.fromkeys(BOTH, False)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = tmp_path_factory.mktemp("clean") / "train"
    write_sample(root, views=40, size=(80, 60))
    capture = nsss.read_capture(root)
    return capture, psnr(fit(capture, **RUN), capture.test)


def with_gains(capture, root, gains):
    capture = nsss.read_capture(shutil.copytree(capture.root, root))
    for view, gain in zip(capture.train, gains, strict=True):
        pixels = np.asarray(Image.open(view.file.path)) * gain
        Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8)).save(view.file.path, quality=100)
    return capture


def turned(camera, vector):
    turn = Rotation.from_rotvec(vector).as_matrix()
    return replace(camera, rotation=turn @ camera.rotation, translation=turn @ camera.translation)


def pixel_error(cameras, truths, points):
    return np.sqrt(
        np.mean([
            np.mean(np.sum((camera.pixels_of(seen)[0] - truth.pixels_of(seen)[0]) ** 2, axis=1))
            for camera, truth in zip(cameras, truths, strict=True)
            for seen in [points[truth.sees(points)]]
        ])
    )  # fmt: skip


def test_gains_are_found_and_win_back_most_of_what_they_cost(clean, tmp_path):
    capture, best = clean
    gains = np.random.default_rng(0).uniform(0.7, 1.3, (len(capture.train), 3))
    gains /= gains.mean(axis=0)
    disturbed = with_gains(capture, tmp_path / "data", gains)
    plain = psnr(fit(disturbed, **RUN, **NEITHER), capture.test)
    model = fit(disturbed, output=tmp_path / "run", refine_poses=False, **RUN)
    assert best - plain > 2 and best - psnr(model, capture.test) < 0.3 * (best - plain)

    found = read_corrections(tmp_path / "run/corrections.json")
    assert list(found) == [view.name for view in capture.train]
    assert np.abs([each.gain for each in found.values()] - gains).mean() < 0.2 * np.abs(gains - 1).mean()
    np.testing.assert_allclose(np.mean([each.gain for each in found.values()], axis=0), 1)
    for view in capture.train:
        np.testing.assert_array_equal(found[view.name].translation, view.camera.translation)
    assert psnr(model, disturbed.train) > psnr(replace(model, exposures=Exposures()), disturbed.train) + 5
    nsss.export_model(model, tmp_path / "a.ply", disturbed, device="cpu", score=False)
    exported = nsss.load(tmp_path / "a.ply")
    assert exported.exposures == Exposures() and psnr(exported, capture.test) > (plain + best) / 2
    renders, photos = zip(
        *((nsss.render(model, v.camera), v.photo().over() / 255) for v in capture.test), strict=True
    )
    np.testing.assert_allclose(np.mean(renders, axis=(0, 1, 2)), np.mean(photos, axis=(0, 1, 2)), rtol=0.02)


def test_poses_are_found_and_win_back_most_of_what_they_cost(clean, tmp_path):
    capture, best = clean
    random = np.random.default_rng(0)
    views = [
        replace(view, camera=turned(view.camera, random.normal(0, 0.007, 3)))
        if view in capture.train
        else view
        for view in capture.views
    ]
    disturbed = replace(capture, views=views)
    plain = psnr(fit(disturbed, **RUN, **NEITHER), capture.test)
    model = fit(disturbed, output=tmp_path, exposure=False, **RUN)
    assert best - plain > 1 and best - psnr(model, capture.test) < 0.4 * (best - plain)

    found, truths = read_corrections(tmp_path / "corrections.json"), [view.camera for view in capture.train]
    cameras = [
        replace(view.camera, rotation=found[view.name].rotation, translation=found[view.name].translation)
        for view in capture.train
    ]
    before = pixel_error([view.camera for view in disturbed.train], truths, capture.points)
    assert pixel_error(cameras, truths, capture.points) < 0.4 * before
    assert all((each.gain == 1).all() for each in found.values())


def test_poses_are_refined_even_if_the_first_epoch_is_much_of_the_run(clean):
    trainer = nsss.Trainer(clean[0], nsss.Config(device="cpu", steps=60, components=300, refine_poses=True))
    list(trainer)
    assert trainer.state.corrections.values[:, :6].any()


def test_a_clean_capture_keeps_its_poses_and_nearly_its_exposure(clean):
    trainer = nsss.Trainer(clean[0], nsss.Config(device="cpu", **RUN))
    list(trainer)
    learned = trainer.state.corrections
    assert (
        not learned.values[:, POSE].any() and np.log(learned.gains()).std() < 0.015 and learned.vignette < 0.1
    )


def test_nothing_is_fitted_to_a_held_out_photo(toy, tmp_path):
    other = nsss.read_capture(shutil.copytree(toy.root, tmp_path / "data"))
    for view in other.test:
        Image.open(view.file.path).point(lambda level: level // 2).save(view.file.path)
    models = [fit(capture, output=tmp_path / str(n), **BOTH) for n, capture in enumerate((toy, other))]
    assert as_bytes(models[0]) == as_bytes(models[1])
    assert json.loads((tmp_path / "1/metrics.json").read_bytes())["psnr"] == psnr(models[1], other.test)


def test_a_resumed_run_repeats_an_unbroken_one(toy, tmp_path):
    whole = fit(toy, output=tmp_path / "whole", steps=100, **BOTH)
    stop(toy, tmp_path / "parts", 45, steps=100, **BOTH)
    assert as_bytes(nsss.fit(toy, output=tmp_path / "parts", resume=True)) == as_bytes(whole)
    assert len({(tmp_path / run / "corrections.json").read_bytes() for run in ("whole", "parts")}) == 1


def test_a_checkpoint_that_has_lost_its_corrections_is_refused(floor, tmp_path):
    stop(floor, tmp_path, 5, **BOTH)
    with zipfile.ZipFile(tmp_path / "checkpoint.npz") as archive:
        kept = {name: archive.read(name) for name in archive.namelist() if name != "corrections.npy"}
    with zipfile.ZipFile(tmp_path / "checkpoint.npz", "w") as archive:
        for name, data in kept.items():
            archive.writestr(name, data)
    with pytest.raises(nsss.NsssError, match="damaged"):
        nsss.fit(floor, output=tmp_path, resume=True)


def test_eval_draws_training_views_from_the_refined_poses(toy, tmp_path):
    succeed(
        "fit", toy.root, "-o", tmp_path, "--steps", 90, "--components", 300, "--holdout", 0, "--refine-poses"
    )
    found = json.loads(succeed("eval", tmp_path, "--json").stdout)["psnr"]
    assert found == json.loads((tmp_path / "metrics.json").read_bytes())["psnr"]
    assert found != psnr(nsss.load(tmp_path), toy.views)
    for text in ["", "[]", '{"format_version": 1, "photos": {"a": {"rotation": [1]}}}']:
        (tmp_path / "corrections.json").write_text(text)
        assert "corrections.json is damaged" in refusal("eval", tmp_path)


def test_another_capture_s_photos_of_the_same_names_are_left_alone(toy, tmp_path):
    fit(toy, output=tmp_path, **BOTH)
    found = read_corrections(tmp_path / "corrections.json")
    other = replace(
        toy, views=[replace(view, camera=turned(view.camera, (0, 0.01, 0))) for view in toy.views]
    )
    assert refined(other, found).views == other.views
    assert all(view.gain for view in refined(toy, found).train)


def test_the_gpu_learns_the_same_corrections(floor, cuda_device, tmp_path, monkeypatch):
    monkeypatch.setattr("nsss.corrections.learning.POSE_TRIAL", 1.0)
    frozen = {name: 0 for name in PAPER.given() if name.endswith("_rate")}  # Adam would magnify rounding
    for device in ("cpu", cuda_device):
        fit(floor, output=tmp_path / device, device=device, steps=21, components=40, **BOTH, **frozen)
    expected, found = (read_corrections(tmp_path / device / "corrections.json") for device in ("cpu", "cuda"))
    for view in floor.train:
        ours, theirs = found[view.name], expected[view.name]
        for part, start in [("gain", 1), ("rotation", view.camera.rotation)]:
            change = np.abs(getattr(theirs, part) - start).max()
            assert 0 < change > 500 * np.abs(getattr(ours, part) - getattr(theirs, part)).max()


def test_a_unit_change_of_pose_moves_the_image_by_a_pixel_at_most(toy):
    cameras = [view.camera for view in toy.train]
    corrections = Corrections.none_yet(cameras, toy.points)
    corrections.values[:, POSE] = np.random.default_rng(0).normal(size=(len(cameras), 6)) / 6**0.5 / 10
    assert 0.06 < pixel_error(corrections.cameras(cameras), cameras, toy.points) < 0.11


def test_a_motion_of_the_whole_world_is_taken_out(toy):
    cameras, turn = [view.camera for view in toy.train], np.array([1e-4, -2e-4, 3e-4])
    bases = pixel_bases(cameras, toy.points)
    motions = [[*-c.rotation @ turn, *np.cross(turn, c.centre) + 2e-4 * c.centre + 1e-4] for c in cameras]
    corrections = Corrections.none_yet(cameras, toy.points)
    corrections.values[:, POSE] = np.linalg.solve(bases, np.array(motions)[..., None])[..., 0]
    moved = Rotation.from_rotvec(turn).apply(toy.points) * (1 + 2e-4) + 1e-4
    for camera, corrected in zip(cameras, corrections.cameras(cameras), strict=True):
        seen = camera.sees(toy.points)
        np.testing.assert_allclose(
            corrected.pixels_of(moved[seen])[0], camera.pixels_of(toy.points[seen])[0], atol=1e-3
        )
    assert np.abs(corrections.values).max() > 1e-3
    np.testing.assert_allclose(
        without_shared_motion(corrections.values[:, POSE], bases, cameras), 0, atol=1e-12
    )


@pytest.mark.parametrize("photos", [1, 3])
def test_photos_that_see_nothing_or_give_a_nan_do_no_harm(toy, photos):
    cameras = [view.camera for view in toy.train[:photos]]
    corrections, gradients = Corrections.none_yet(cameras, np.empty((0, 3))), np.ones((photos, 10))
    gradients[0, 0], gradients[1:2] = np.nan, 0
    for _ in range(100):
        corrections.learn(gradients, cameras, replace(PAPER, steps=100, **BOTH), step=1)
    assert np.isfinite(corrections.as_rows()).all() and (corrections.gains() > 0.01).all()


def test_a_photo_without_a_gradient_keeps_its_gains_and_its_first_step_size(toy):
    cameras = [view.camera for view in toy.train[:4]]
    corrections, gradients = Corrections.none_yet(cameras, toy.points), np.arange(4.0)[:, None].repeat(10, 1)
    corrections.learn(gradients, cameras, replace(PAPER, steps=100, **BOTH), step=1)
    assert not corrections.values[0, GAINS].any() and not corrections.step_sizes[0, :2].any()
    assert (corrections.values[1, GAINS] > 0).all() and (corrections.values[3, GAINS] < 0).all()


def test_a_run_that_starts_again_without_corrections_drops_the_old_ones(floor, tmp_path):
    stop(floor, tmp_path, 30, **BOTH)
    (tmp_path / "checkpoint.npz").unlink()
    (tmp_path / "model.ply").unlink()
    fit(floor, output=tmp_path, resume=True, exposure=False, refine_poses=False)
    assert not (tmp_path / "corrections.json").exists()
