"""No command calls a view held out that the model was trained on, or scores another scene without a word."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import nsss
from nsss.cli.views import open_model
from nsss.sample import write_sample
from nsss.viewer.world import BrowserWorld
from tests.cli.commands import QUICK, refusal, succeed

HELD_OUT = [f"{number:03}.png" for number in range(0, 40, 8)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With more training photos than a model's file keeps cameras."""
    root = tmp_path_factory.mktemp("trained")
    write_sample(root / "data", views=40, size=(32, 24))
    succeed("fit", root / "data", "-o", root / "run", "--steps", 200, "--components", 400, "--device", "cpu")
    succeed("fit", root / "data", "-o", root / "all", *QUICK, "--holdout", 0)
    succeed("fit", root / "data", "-o", root / "next", *QUICK, "--init", root / "all")
    return root


@pytest.fixture(autouse=True)
def project(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for config in Path().glob("*/config.toml"):
        config.write_text(config.read_text().replace(trained.name, tmp_path.name))


@pytest.fixture(params=["today's", "0.2.0"])
def release(request, project):
    for path in Path().glob("*/model.ply") if request.param == "0.2.0" else ():
        replace(nsss.load(path), provenance=None).save(path)
    return request.param


def report(*arguments):
    return json.loads(succeed("eval", *arguments, "--json").stdout)


def names(found):
    return [view["name"] for view in found["views"]]


def test_a_deleted_photo_moves_no_other(release):
    before = report("run")
    Path("data/images/003.png").unlink()
    assert report("run") == before and names(before) == HELD_OUT and not before["split_assumed"]
    succeed("render", "run", "-o", "pictures")
    assert sorted(path.name for path in Path("pictures").iterdir()) == HELD_OUT
    words = f"held-out photos: {before['psnr']:.2f} dB before"
    assert words in succeed("export", "run", "-o", "a.ply", "--steps", 0).stdout


def test_a_model_that_saw_every_photo_has_none_held_out_wherever_it_goes(release):
    shutil.copy("all/model.ply", "moved.ply")
    for model in ("all", "moved.ply", "next"):
        assert report(model, "--data", "data")["split"] == "train"
        assert "No view" in refusal("render", model, "--data", "data", "--split", "test", "-o", "pictures")
        assert not BrowserWorld.of_capture(
            open_model(Path(model), Path("data"), 0, "cpu", None).capture
        ).held_out


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_an_earlier_model_whose_split_cannot_be_told_is_refused(release):
    shutil.copy("run/model.ply", "moved.ply")
    found = report("moved.ply", "--data", "data")
    assert names(found) == HELD_OUT and found["split_assumed"]  # it may have had a start
    Path("data/images/003.png").unlink()
    Path("run/metrics.json").unlink()
    for model in ("run", "moved.ply"):
        assert "--split all" in refusal("eval", model, "--data", "data")
        assert len(report(model, "--data", "data", "--split", "all")["views"]) == 39


def test_a_foreign_models_split_is_said_to_be_assumed():
    nsss.load("run").save("a.ply", "3dgs")
    line = "a.ply", "--data", "data"
    assert report(*line)["split_assumed"] and "assumed" in succeed("eval", *line).stdout
    assert "assumed" in succeed("render", *line, "-o", "pictures").stderr
    assert "assumed" in succeed("export", *line, "-o", "b.spz").stdout
    assert BrowserWorld.of_capture(
        open_model(Path("a.ply"), Path("data"), 0, "cpu", None).capture
    ).split_assumed
    assert "resemble" not in succeed("eval", *line).output


def test_another_scene_with_the_same_names_and_poses_is_pointed_out(release):
    shutil.copytree("data", "other")
    for path in Path("other/images").iterdir():
        ImageOps.mirror(ImageOps.flip(Image.open(path))).save(path)
    assert report("run", "--data", "other")["other_scene"] and "other_scene" not in report("run")
    assert "held-out" not in succeed("eval", "run", "--data", "other").stdout
    assert "another scene" in succeed("render", "run", "--data", "other", "-o", "pictures").stderr


def test_a_model_that_was_moved_is_pointed_out():
    succeed("export", "run", "-o", "upright.ply", "--format", "nsss", "--upright", "--no-score")
    assert report("upright.ply", "--data", "data")["other_scene"]


def test_the_capture_tells_a_spzs_axes():
    for axes in ("rub", "rdf"):
        nsss.load("run").save(f"{axes}.spz", "spz", spz_axes=axes)
    usual, turned = (succeed("eval", f"{axes}.spz", "--data", "data") for axes in ("rub", "rdf"))
    assert usual.stdout[:9] == turned.stdout[:9] and "--spz-axes rdf" in turned.stderr and not usual.stderr
    assert report("rdf.spz", "--data", "data", "--spz-axes", "rub")["other_scene"]


def test_python_warns_of_training_photos_among_the_scored_ones(caplog):
    model = nsss.load("run")
    nsss.score(model, nsss.read_capture("data").test)
    assert not caplog.messages
    Path("data/images/003.png").unlink()
    nsss.score(model, nsss.read_capture("data").test)
    assert "trained on 4 of these 5 photos" in caplog.text


def test_runs_are_compared_only_on_the_same_pictures():
    succeed("fit", "data", "-o", "short", *QUICK)
    found = report("run", "short")
    assert found["comparable"] and [run["psnr"] for run in found["runs"]] == [
        report(run)["psnr"] for run in ("run", "short")
    ]
    first, second = (run["settings"] for run in found["runs"])
    assert (first["steps"], second["steps"]) == (200, 20) and "seed" not in first
    assert found["runs"][0]["nsss_version"] == nsss.__version__
    assert ["steps", "200", "20"] in map(str.split, succeed("eval", "run", "short").stdout.splitlines())

    succeed("fit", "data", "-o", "small", *QUICK, "--max-size", 24)
    found = report("run", "small", "all", "short")
    assert not found["comparable"] and [run["group"] for run in found["runs"]] == [1, 2, 3, 1]
    apart = succeed("eval", "run", "small").stdout
    assert "do not compare" in apart and "max_size" in apart and "steps" not in apart
    assert report("run", "small", "--max-size", 24)["comparable"]


def move_project():
    """Into new/, with the settings of 0.2.0 if the models are of that release."""
    Path("new").mkdir()
    for name in ("data", "run", "all", "next"):
        Path(name).rename(Path("new", name))
    for config in Path("new").glob("*/config.toml"):
        if not nsss.load(config.parent).provenance:
            config.write_text(config.read_text().partition("\nrun = ")[0] + "\n")


def test_a_moved_run_is_not_scored_on_a_capture_that_took_its_old_place(release):
    before = report("run")
    move_project()
    write_sample(Path("data"), views=9, size=(32, 24))
    assert report("new/run") == before
    shutil.move("data", "swap")
    shutil.move("new/data", "data")
    shutil.move("swap", "new/data")
    assert report("new/run") == before  # as when the run alone has moved, into another project


def test_a_moved_run_still_knows_what_its_start_saw(release):
    move_project()
    assert report("new/next")["split"] == "train"


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_an_earlier_models_cameras_tell_its_split_in_python_and_in_another_runs_folder(release):
    capture = nsss.read_capture("data")
    trainer = nsss.Trainer(capture, nsss.Config(device="cpu", steps=1, components=200), init="all")
    trainer.step().model().save("stepped.ply")
    assert report("stepped.ply", "--data", "data")["split"] == "train"
    shutil.copy("all/model.ply", "run")
    assert report("run")["split"] == "train"


def test_a_run_on_views_made_in_python_asks_for_its_capture():
    views = nsss.read_capture("data").views
    own = nsss.Capture.of([nsss.View.of(view.name, view.camera, view.photo().over()) for view in views])
    nsss.fit(own.split(8), nsss.Config(device="cpu", steps=2, components=200), output="own")
    assert "made in Python" in refusal("eval", "own") and "null" not in Path("own/config.toml").read_text()
    assert names(report("own", "--data", "data")) == HELD_OUT


def test_a_starts_spz_axes_can_be_given_and_are_repeated():
    nsss.load("run").save("rdf.spz", "spz", spz_axes="rdf")
    line = "fit", "data", *QUICK, "--init", "rdf.spz"
    assert "resemble" not in succeed(*line, "-o", "right", "--spz-axes", "rdf").stderr
    assert "resemble" in succeed(*line, "-o", "wrong", "--spz-axes", "rub").stderr
    succeed("fit", "data", "-o", "again", "--config", "wrong/config.toml")
    assert Path("again/model.ply").read_bytes() == Path("wrong/model.ply").read_bytes()
    assert "no .spz" in refusal("fit", "data", "--spz-axes", "rdf")
