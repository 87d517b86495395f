import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import nsss
from nsss.errors import NsssError
from nsss.evaluate.split import provenance_of
from nsss.export.exporting import export_model
from nsss.export.targets import mean_psnrs, rendered
from nsss.files.model_file import read_model_file
from nsss.paths.framing import framing_of_cameras, poses_of
from tests.files.models import UTM, plain_gaussians
from tests.paths import rigs
from tests.scenes import random_model, tilted_camera


def export(model, path, capture=None, **options):
    return export_model(model, path, capture, **{"device": "cpu", "steps": 60} | options)


def held_out(model, capture):
    return nsss.score(model, capture.test, "cpu").psnr


@pytest.mark.parametrize(("name", "layout"), [("a.ply", "3dgs"), ("a.spz", "spz"), ("a.splat", "splat")])
def test_the_fit_wins_back_much_and_the_file_is_what_is_scored(trained, capture, tmp_path, name, layout):
    path = tmp_path / name
    unfitted = export(trained, path, capture, steps=0)
    exported = export(trained, path, capture, steps=None)
    before, after = exported.quality.before, exported.quality.after
    assert read_model_file(path).layout == layout
    assert (before, after) == pytest.approx((held_out(trained, capture), held_out(nsss.load(path), capture)))
    assert after > max(before - 1.5, unfitted.quality.after + 0.9)  # at 48 px the viewers' blur costs much
    scoops = np.count_nonzero(trained.opacities < 0)
    assert (unfitted.components, exported.components) == (len(trained) - scoops, len(trained))
    assert f"{scoops} scoops are dropped" in " ".join(exported.notes)


def test_held_out_photos_play_no_part_in_the_fit(trained, capture, tmp_path):
    lost = replace(capture.views[0].file, path=capture.photo_folder / "gone.png")
    views = [replace(view, file=lost) if view in capture.test else view for view in capture.views]
    exported = export(trained, tmp_path / "a.ply", replace(capture, views=views), steps=5, score=False)
    assert "training photos" in " ".join(exported.notes)


def test_without_held_out_photos_the_score_says_so(trained, capture, tmp_path):
    saw_all = replace(trained, provenance=provenance_of(capture.split(0), 1))
    assert export(saw_all, tmp_path / "a.ply", capture, steps=0).quality.against == "training photos"


def test_without_a_capture_the_models_own_renders_serve(trained, capture, tmp_path):
    unfitted = export(trained, tmp_path / "start.ply", steps=0)
    exported = export(trained, tmp_path / "a.ply", steps=None)
    assert (exported.quality.against, exported.quality.before) == ("the model's own renders", None)
    assert exported.quality.after > unfitted.quality.after + 1
    # The photos' size is unknown to it, so look as a viewer would: larger, from cameras that it never knew.
    targets = rendered(trained, [view.camera.resized(144, 108) for view in capture.views], "cpu")
    fitted, start = mean_psnrs(
        [nsss.load(tmp_path / name) for name in ("a.ply", "start.ply")], targets, "cpu"
    )
    assert fitted > start + 0.5


def test_another_scenes_photos_are_not_fitted_to(trained, capture, tmp_path, caplog):
    moved = replace(trained, means=trained.means[:, [1, 2, 0]])
    assert "own renders" in export(moved, tmp_path / "a.ply", capture, steps=1).quality.against
    assert "does not look like the photos" in caplog.text


def test_plain_gaussians_are_written_as_they_are(tmp_path):
    model = plain_gaussians()
    assert "fitted" not in " ".join(export(model, tmp_path / "a.splat", steps=None).notes)
    exported = export(model, tmp_path / "a.ply", steps=None)
    assert exported.notes == [] and exported.quality.after > 60
    assert np.array_equal(nsss.load(tmp_path / "a.ply").means, model.means)


def test_a_plain_change_of_format_needs_no_compiler(tmp_path):
    plain_gaussians().save(tmp_path / "a.ply", "3dgs")
    code = (
        "import sys; from nsss.cli.main import main; "
        "main(['export', 'a.ply', '-o', 'a.spz', '--no-score'], standalone_mode=False); "
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0
    assert len(nsss.load(tmp_path / "a.spz")) == 60


@pytest.mark.parametrize("format", ["3dgs", "sss", "nsss"])
def test_a_lower_degree_is_fitted(trained, capture, tmp_path, format):
    path = tmp_path / "a.ply"
    cut, fitted = (export(trained, path, capture, format=format, sh_degree=1, steps=n) for n in (0, 60))
    assert nsss.load(path).sh_degree == 1
    assert fitted.quality.after > cut.quality.after + 0.2


def test_a_crop_stays_in_its_box_and_paints_nothing_beyond(trained, capture, tmp_path):
    low, high = np.quantile(trained.means, [0.2, 0.8], axis=0)
    inside = trained.subset(((trained.means >= low) & (trained.means <= high)).all(axis=1))
    exported = export(trained, tmp_path / "a.ply", capture, crop=[*high, *low])
    file, camera = nsss.load(tmp_path / "a.ply"), capture.test[0].camera
    assert len(file) == len(inside) and "own renders" in exported.quality.against
    assert ((file.means >= low - 1e-6) & (file.means <= high + 1e-6)).all()
    wanted, found = (nsss.render(model, camera, "cpu") for model in (inside, file))
    assert (wanted == 0).mean() > 0.3 and found[wanted == 0].mean() < 1e-3
    assert np.abs(found - wanted).mean() < 0.01


def test_unseen_components_go_and_nothing_is_lost(trained, capture, tmp_path):
    model = trained.subset(np.r_[: len(trained), :40])
    model.means[-40:] += 1e3 * framing_of_cameras([view.camera for view in capture.views], capture.points).up
    exported = export(model, tmp_path / "a.ply", capture, format="nsss", steps=None, drop_unseen=True)
    assert 0.8 * len(trained) < exported.components <= len(trained)
    assert exported.quality.after == pytest.approx(exported.quality.before, abs=0.01)


def test_an_upright_export_is_level_at_the_origin_and_as_good(trained, capture, tmp_path):
    exported = export(trained, tmp_path / "a.ply", capture, format="nsss", steps=None, upright=True)
    assert exported.quality.after == pytest.approx(held_out(trained, capture), abs=0.01)
    framing = framing_of_cameras([view.camera for view in capture.train], capture.points)
    heights = -nsss.load(tmp_path / "a.ply").means[:, 1]
    np.testing.assert_allclose(
        heights, (trained.means - framing.centre) @ framing.up, atol=0.02 * framing.radius
    )


@pytest.mark.parametrize("start", [0, 100, 200])
def test_upright_goes_by_a_models_own_cameras_and_faces_their_side(tmp_path, start):
    cameras, points = rigs.in_world(rigs.ring(start=start, end=start + 40), rigs.ball(count=60))
    means = np.float32(points - rigs.SHIFT)
    model = replace(plain_gaussians(), means=means, origin=rigs.SHIFT, cameras=cameras)
    exported = export(model, tmp_path / "a.ply", format="nsss", steps=2, upright=True)
    assert "guess" not in " ".join(exported.notes)
    positions, rotations = poses_of(nsss.load(tmp_path / "a.ply").cameras)
    assert np.abs(rotations[:, 0, 1]).max() < 0.05  # level horizons
    assert (positions[:, 1] < -1).all() and (positions[:, 2] < -2.5).all()  # above, and in front


@pytest.mark.parametrize(("size", "origin"), [(1e-5, 0), (1e6, 0), (1, UTM)])
def test_size_and_place_do_not_change_the_result(tmp_path, size, origin):
    model = random_model(tilted_camera(), 200)
    usual = export(model, tmp_path / "a.spz", steps=20).quality.after
    arrays = {"means": model.means * size, "log_scales": model.log_scales + np.float32(np.log(size))}
    moved = replace(model, **arrays, origin=np.zeros(3) + origin)
    assert export(moved, tmp_path / "a.spz", steps=20).quality.after == pytest.approx(usual, abs=1)


def test_every_stage_runs_on_either_device(tmp_path, device, monkeypatch):
    monkeypatch.setattr("nsss.export.cameras.MIN_SIDE", 12)
    monkeypatch.setattr("nsss.export.reference.SCORED_RENDERS", 1)
    model = random_model(tilted_camera(), 10)
    ours, cpu = (export(model, tmp_path / "a.ply", device=each, steps=2) for each in (device, "cpu"))
    assert ours.quality.after == pytest.approx(cpu.quality.after, abs=0.1)


@pytest.mark.parametrize(
    ("rows", "name", "options", "message"),
    [
        (0, "a.ply", {}, "model is empty"),
        (9, "a.ply", {"crop": [50, 50, 50, 51, 51, 51]}, "No component lies in the --crop box"),
        (9, "a.ply", {"crop": [0, 1]}, "six numbers"),
        (9, "a.ply", {"drop_unseen": True}, "--data"),
        (9, "a.ply", {"sh_degree": 4}, "0 to 3"),
        (9, "a.ply", {"steps": -1}, "0 to skip"),
        (9, "a.ply", {"format": "spz"}, r"End it in \.spz"),
        (9, "a.splat", {"sh_degree": 1}, "only degree 0"),
        (9, "a.sog", {}, r"End it in \.ply, \.spz or \.splat"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tmp_path, rows, name, options, message):
    with pytest.raises(NsssError, match=message):
        export(plain_gaussians().subset(slice(rows)), tmp_path / "new" / name, **options)
    assert not any(tmp_path.iterdir())


def test_nothing_is_written_into_the_capture(trained, capture):
    with pytest.raises(NsssError, match="inside the capture"):
        export(trained, capture.root / "a.ply", capture)
