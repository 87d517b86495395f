import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.channels import Painter
from tests.capture import scenes
from tests.cli.commands import QUICK, refusal, succeed
from tests.paths.documents import matrix_of, path_document
from tests.train.runs import contents, write_floor

SHORT = ["--seconds", 1, "--fps", 4]
CAMERAS = [replace(scenes.posed(index), fx=40, fy=40, cx=24, cy=18) for index in range(3)]


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("fit", write_floor(Path("data")), "-o", "run", *QUICK, "--max-size", 24)
    Path("path.json").write_text(json.dumps(path_document(CAMERAS, fps=5)))


def frames_in(name):
    if not name.endswith(".mp4"):
        return np.array([Image.open(path) for path in sorted(Path(name).iterdir())], float)
    with av.open(name) as video:
        return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode()], float)


def painted(cameras, channel="rgb"):
    return np.array(list(map(Painter(nsss.load("run"), channel), cameras)))


def test_it_draws_the_held_out_views_at_the_runs_size():
    succeed("render", "run", "-o", "out", "--device", "cpu")
    expected = nsss.render(nsss.load("run"), nsss.read_capture("data", max_size=24).test[0].camera)
    assert set(contents(Path("out"))) == {"a.png"}
    np.testing.assert_array_equal(Image.open("out/a.png"), np.rint(expected.clip(0, 1) * 255))


def test_pictures_keep_their_photos_relative_names():
    scenes.write_colmap(Path("rig"), ["left/0.jpg", "right/0.jpg", "é (1).png"])
    succeed("render", "run", "-o", "out", "--data", "rig", "--split", "all")
    assert set(map(Path, contents(Path("out")))) == set(map(Path, ["left/0.png", "right/0.png", "é (1).png"]))


def test_its_own_pictures_are_replaced():
    succeed("render", "run", "-o", "out")
    succeed("render", "run", "-o", "out", "--max-size", 0)
    assert Image.open("out/a.png").size == (48, 36)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("data/images", "inside the capture"),
        ("data/renders", "inside the capture"),
        ("backup", "no render by nsss"),
        ("run/log.csv", "names a file"),
        ("picture.png", "names a file"),
        ("film.mov", "ending in .mp4"),
        ("data/film.mp4", "inside the capture"),
        ("holiday.mp4", "no render by nsss"),
        ("run/log.csv/out", "Check the path"),
    ],
)
def test_photos_and_other_files_are_never_replaced(tmp_path, output, words):
    shutil.copytree("data/images", "backup")
    Path("holiday.mp4").write_text("precious")
    before = contents(tmp_path)
    assert words in refusal("render", "run", "-o", output, "--split", "all")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("channel", ["rgb", "depth", "alpha", "nu", "scoops"])
def test_every_channel_is_drawn_for_views_and_along_a_path(channel):
    succeed("render", "run", "-o", "views", "--channel", channel)
    held_out = nsss.read_capture("data", max_size=24).test[0].camera
    np.testing.assert_array_equal(frames_in("views"), painted([held_out], channel))
    succeed("render", "run", "-o", "out", "--path", "path.json", "--channel", channel)
    assert sorted(contents(Path("out"))) == ["00000.png", "00001.png", "00002.png"]
    np.testing.assert_allclose(frames_in("out"), painted(CAMERAS, channel), atol=1)


@pytest.mark.parametrize(("for_video", "for_frames"), [([], ["--tour"]), (["--orbit"], ["--orbit"])])
def test_a_video_shows_what_its_frames_do(for_video, for_frames):
    result = succeed("render", "run", "-o", "new/film.mp4", *for_video, *SHORT, "--max-size", 0)
    succeed("render", "run", "-o", "out", *for_frames, *SHORT, "--max-size", 0)
    assert result.stdout == f"Wrote 4 frames, 1 s at 4 fps, to {Path('new/film.mp4')}\n"
    video, frames = frames_in("new/film.mp4"), frames_in("out")
    assert video.shape == frames.shape == (4, 36, 48, 3)
    luma = (video - frames) @ [0.2126, 0.7152, 0.0722]  # a video keeps colour at half the size
    assert np.abs(luma).mean() < 3 and np.abs((video - frames).mean(axis=(1, 2))).max() < 2
    assert np.abs(frames[0] - frames[2]).mean() > 4


def test_a_path_keeps_its_length_at_another_rate_and_size():
    succeed("render", "run", "-o", "film.mp4", "--path", "path.json")
    assert frames_in("film.mp4").shape == (3, 36, 48, 3)
    succeed("render", "run", "-o", "film.mp4", "--path", "path.json", "--fps", 10, "--max-size", 16)
    assert frames_in("film.mp4").shape == (6, 12, 16, 3)


def test_a_lone_model_is_orbited_and_up_turns_it_over():
    replace(nsss.load("run"), cameras=()).save("lone.ply")
    succeed("render", "lone.ply", "-o", "film.mp4", *SHORT, "--max-size", 64)
    assert frames_in("film.mp4").shape == (4, 36, 64, 3)
    for up in ("y", "-y"):
        succeed("render", "lone.ply", "-o", f"up{up}", "--orbit", "--up", up, *SHORT, "--max-size", 64)
    assert frames_in("upy").mean() > 20
    np.testing.assert_allclose(frames_in("upy")[0], frames_in("up-y")[2, ::-1, ::-1], atol=2)
    assert "--data" in refusal("render", "lone.ply", "-o", "film.mp4", "--tour")


def test_a_model_with_its_cameras_is_orbited_as_its_run_is():
    cameras = [view.camera for view in nsss.read_capture("data", max_size=24).train]
    replace(nsss.load("run"), cameras=cameras).save("lone.ply")
    succeed("render", "lone.ply", "-o", "lone", "--orbit", *SHORT)
    succeed("render", "run", "-o", "own", "--orbit", "--split", "train", *SHORT)
    np.testing.assert_allclose(frames_in("lone"), frames_in("own"), atol=2)


def test_a_run_whose_capture_is_gone_is_orbited_with_a_warning():
    shutil.rmtree("data")
    assert "model alone" in succeed("render", "run", "-o", "out", "--orbit", *SHORT, "--max-size", 8).stderr


def test_warnings_about_training_are_left_to_fit():
    Path("data/sparse/0/points3D.txt").write_text("")
    Path("data/images/b.png").unlink()
    warnings = succeed("render", "run", "-o", "out").stderr
    assert "b.png" in warnings and "training" not in warnings
    assert "training starts" in succeed("fit", "data", "-o", "other", *QUICK).stderr


def test_a_shorter_render_removes_its_own_stale_frames_and_nothing_else():
    succeed("render", "run", "-o", "views")
    succeed("render", "run", "-o", "out", "--orbit", "--seconds", 0.3)
    shutil.copy("data/images/a.png", "out/00007.png")
    shutil.copy("views/a.png", "out/00008.png")
    succeed("render", "run", "-o", "out", "--orbit", *SHORT)
    assert sorted(contents(Path("out"))) == [f"0000{index}.png" for index in (0, 1, 2, 3, 7, 8)]
    before = contents(Path("out"))
    assert "00007.png is no render" in refusal("render", "run", "-o", "out", "--orbit")
    assert contents(Path("out")) == before


@pytest.mark.parametrize("output", ["out", "out.mp4"])
def test_a_render_that_cannot_be_written_leaves_the_earlier_one(output):
    resource = pytest.importorskip("resource")
    for _ in range(2):
        succeed("render", "run", "-o", f"renders/{output}", "--orbit", *SHORT)
    before, limits = contents(Path("renders")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        message = refusal("render", "run", "-o", f"renders/{output}", "--orbit", *SHORT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert output in message and "too large" in message and "draft" not in message
    assert contents(Path("renders")) == before


def test_a_path_from_nerfstudios_viewer_needs_its_frame():
    document = path_document(CAMERAS, keyframes=[{}])
    for entry, camera in zip(document["camera_path"], CAMERAS, strict=True):
        entry["camera_to_world"] = (matrix_of(camera) - np.outer([0, 0, 3, 0], [0, 0, 0, 1])).tolist()
    Path("path.json").write_text(json.dumps(document))
    Path("frame.json").write_text('{"transform": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, -3]], "scale": 1}')
    line = "render", "run", "-o", "out", "--path", "path.json"
    assert "dataparser_transforms.json" in refusal(*line)
    succeed(*line, "--path-frame", "model")
    succeed(*line, "--path-frame", "frame.json")
    np.testing.assert_allclose(frames_in("out"), painted(CAMERAS), atol=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--orbit", "--tour"], "only one of"),
        (["--fps", 10], "for a video"),
        (["--orbit", "--fps", "nan"], "must be numbers"),
        (["--orbit", "--seconds", "inf"], "more than 100,000 frames"),
        (["--orbit", "--path-frame", "model"], "Give --path too"),
        (["--path", "path.json", "--up", "z"], "Leave them out"),
        (["--path", "gone.json"], "gone.json"),
        (["--path", "run/log.csv"], "not valid JSON"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(options, words):
    assert words in refusal("render", "run", "-o", "out", *options)
    assert not Path("out").exists()


def test_an_empty_model_is_refused():
    nsss.Mixture(*(array[:0] for array in nsss.load("run").arrays().values())).save("empty.ply")
    assert "empty.ply has no components" in refusal("render", "empty.ply", "-o", "film.mp4")


def test_only_a_video_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert '".[video]"' in refusal("render", "no-such-run", "-o", "film.mp4")
    succeed("render", "run", "-o", "out", "--orbit", *SHORT)
    assert len(frames_in("out")) == 4
