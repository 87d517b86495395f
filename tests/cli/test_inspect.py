import json

import numpy as np
import pytest
from click.testing import CliRunner

from nsss.cli.main import main
from nsss.model import Mixture
from nsss.parameters import RenderSettings
from tests.capture import scenes

HOSTILE = "[bold red]\x1b[2J.png"


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)


def mixture(opacities):
    count = len(opacities)
    return Mixture(
        means=np.arange(3 * count, dtype=np.float32).reshape(count, 3),
        log_scales=np.zeros((count, 3), np.float32),
        quaternions=np.ones((count, 4), np.float32),
        raw_opacities=np.arctanh(np.float32(opacities)),
        log_nus=np.log(np.arange(1, count + 1, dtype=np.float32)),
        harmonics=np.zeros((count, 4, 3), np.float32),
        settings=RenderSettings(blur=0.25),
        origin=np.array([500_000.0, 4_000_000.0, 0.0]),
    )


@pytest.fixture
def capture(tmp_path):
    scenes.write_photos(tmp_path / "images", [*scenes.NAMES, "d.png"])
    scenes.write_text_model(tmp_path / "sparse/1", [*scenes.NAMES, HOSTILE])
    scenes.write_binary_model(tmp_path / "sparse/0", scenes.NAMES[:2])
    return tmp_path


def test_a_capture(capture):
    result = inspect(capture)
    assert result.exit_code == 0
    for words in (f"{capture / 'sparse/1'} (COLMAP text)", "3 of 4 photos", "PINHOLE 48×36", "1 held out"):
        assert words in result.stdout
    assert "files are missing: [bold red]\\x1b[2J.png" in result.stderr
    assert "sparse/0 (2 photos)" in result.stderr


def test_a_capture_as_json(capture):
    result = inspect(capture, "--json")
    report = json.loads(result.stdout)
    assert [report[key] for key in ("views", "train", "test", "points", "listed_photos")] == [3, 2, 1, 3, 4]
    assert report["lenses"][0]["fy"] == 55
    assert {warning["kind"]: warning["names"] for warning in report["warnings"]}["missing-photos"] == [
        HOSTILE
    ]
    assert result.stderr == ""


def test_a_capture_that_holds_a_mesh_is_still_a_capture(capture):
    (capture / "model.ply").touch()
    assert json.loads(inspect(capture, "--json").stdout)["kind"] == "capture"


def test_a_run_folder(tmp_path):
    mixture([-0.5, 0.001, 0.25, 0.5, 0.75]).save(tmp_path / "model.ply")
    report = json.loads(inspect(tmp_path, "--json").stdout)
    assert [report[key] for key in ("layout", "components", "sh_degree")] == ["nsss", 5, 1]
    assert (report["scoop_share"], report["dead_share"], report["settings"]["blur"]) == (0.2, 0.2, 0.25)
    assert (report["opacity"]["min"], report["nu"]["median"]) == pytest.approx((-0.5, 3))
    assert report["bounds"] == {"min": [500_000, 4_000_001, 2], "max": [500_012, 4_000_013, 14]}
    text = inspect(tmp_path / "model.ply").stdout
    assert all(words in text for words in ("20.0%", "median 3,", "(500000, 4000000, 0)", "blur 0.25"))


def test_a_gaussian_model_has_no_nu(tmp_path):
    mixture([0.5]).save(tmp_path / "scene.PLY", "3dgs")
    assert json.loads(inspect(tmp_path / "scene.PLY", "--json").stdout)["nu"] is None
    assert "3dgs" in inspect(tmp_path / "scene.PLY").stdout


def test_an_empty_model(tmp_path):
    mixture([]).save(tmp_path / "model.ply")
    assert json.loads(inspect(tmp_path, "--json").stdout)["bounds"] is None
    assert inspect(tmp_path).exit_code == 0


@pytest.mark.parametrize(
    ("name", "words"), [("absent", "no such folder"), ("absent.ply", "does not exist"), ("", "no model.ply")]
)
def test_a_mistake_is_one_message(tmp_path, name, words):
    (tmp_path / "config.toml").touch()
    result = inspect(tmp_path / name, "--json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


def test_another_trainers_output_shows_its_last_model(tmp_path):
    for step, count in [(7000, 1), (30000, 2)]:
        (folder := tmp_path / f"point_cloud/iteration_{step}").mkdir(parents=True)
        mixture([0.5] * count).save(folder / "point_cloud.ply", "3dgs")
    assert json.loads(inspect(tmp_path, "--json").stdout)["components"] == 2


@pytest.mark.parametrize("name", ["export_30000.ply", "splat_30000.ply", "ply/point_cloud_29999.ply"])
def test_a_folder_with_a_model_is_that_model_unless_it_holds_photos(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    mixture([0.5]).save(tmp_path / name, "3dgs")
    assert json.loads(inspect(tmp_path, "--json").stdout)["path"] == str(tmp_path / name)
    scenes.write_photos(tmp_path)
    assert json.loads(inspect(tmp_path, "--json").stdout)["kind"] == "photos"


def test_a_spz_says_that_its_axes_are_assumed_and_takes_others(tmp_path):
    mixture([0.5]).save(path := tmp_path / "a.spz", "spz", spz_axes="rdf")
    assert "(0, -1, -2)" in (assumed := inspect(path).stdout) and "--spz-axes rdf" in assumed
    assert "(0, 1, 2)" in (told := inspect(path, "--spz-axes", "rdf").stdout) and "assumed" not in told


def test_bare_photos(tmp_path):
    scenes.write_photos(tmp_path, [*scenes.NAMES, "a_mask.png", "depth/a.png"])
    (tmp_path / "d.png").write_text("no picture")
    report = json.loads(inspect(tmp_path, "--json").stdout)
    assert [report[key] for key in ("kind", "photos", "masks")] == ["photos", 4, 1]
    assert report["sizes"] == [{"width": 48, "height": 36, "photos": 3}]
    result = inspect(tmp_path)
    assert "3 of 48×36" in result.stdout and "d.png" in result.stderr


def test_a_video(tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "walk.mp4", "w") as video:
        stream = video.add_stream("mpeg4", width=48, height=36)
        for index in range(3):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(scenes.painted(scenes.posed(index)))))
        video.mux(stream.encode())
    report = json.loads(inspect(tmp_path / "walk.mp4", "--json").stdout)
    assert report["videos"] == [{"name": "walk.mp4", "width": 48, "height": 36, "frames": 3}]
    assert "walk.mp4, 48×36, 3 frames" in inspect(tmp_path).stdout
