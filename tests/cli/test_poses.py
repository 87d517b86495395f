import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nsss
from nsss.capture.projection import import_pycolmap
from nsss.cuda import availability
from nsss.errors import NsssError
from nsss.poses import finding
from nsss.poses.source import find_source
from nsss.poses.staging import staged
from nsss.runs.posing import pose_in_run
from nsss.runs.run_folder import RunFolder
from tests.cli.commands import QUICK, refusal, start, succeed
from tests.poses import scenes
from tests.poses.test_photos import tags


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photos():
    return scenes.write_photos(Path("walk"), 4)


def everything(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def forbid_solving(monkeypatch):
    monkeypatch.setattr(finding, "solve", lambda *_: pytest.fail("poses were computed"))


def test_photos_as_they_come_get_their_true_poses():
    cameras, pixels = scenes.views()
    names = ["b/é 1.jpg", "9.png", "a (2).JPG", "b/9.png", "0.png", "z.png", "m.png", "c.png"]  # in no order
    Path("my photos/b").mkdir(parents=True)
    for name, photo in zip(names, pixels, strict=True):
        stored, orientation = (np.rot90(photo), 6) if name.startswith("b") else (photo, 1)
        exif = tags(orientation, FocalLengthIn35mmFilm=42)
        Image.fromarray(stored).save(Path("my photos", name), quality=98, exif=exif)
    for seed in (1, 2):
        Image.fromarray(scenes.texture(seed)).save(f"my photos/elsewhere {seed}.jpg")
    for name in ("broken.jpg", "._z.png", "z.MOV"):
        Path("my photos", name).write_bytes(b"?")
    before = everything("my photos")

    result = succeed("poses", "my photos", "-o", "data/scène")
    assert result.stdout.endswith("\n8 of 11 photos placed\n")
    for words in (
        "broken.jpg",
        "no place for elsewhere 1.jpg, elsewhere 2.jpg",
        "Placing photos",
        "Walk around",
    ):
        assert words in result.stderr
    assert everything("my photos") == before and "no depth" not in result.stderr
    assert [path.name for path in Path("data").iterdir()] == ["scène"]
    assert {path.name for path in Path("data/scène").iterdir()} == {"images", "sparse"}

    capture = nsss.read_capture("data/scène")
    found = {view.name: view.camera for view in capture.views}
    assert capture.warnings == [] and set(found) == set(names)
    degrees, distance = scenes.pose_errors([found[name] for name in names], cameras)
    assert degrees < 1 and distance < 0.02  # neighbours are 8° and 0.14 apart
    assert found["0.png"].fx == pytest.approx(cameras[0].fx, rel=0.04)

    model = import_pycolmap().Reconstruction("data/scène/sparse/0")
    model.update_point_3d_errors()
    assert model.num_cameras() == 1 and model.compute_mean_reprojection_error() < 0.4
    image = model.find_image_with_name("0.png")
    seen = [
        (point.xy.astype(int), model.point3D(point.point3D_id).color)
        for point in image.get_observation_points2D()
    ]
    assert (
        len(seen) > 100
        and np.median([abs(pixels[4][y, x] - colour.astype(int)) for (x, y), colour in seen]) < 8
    )


def test_a_video_gets_its_true_poses_and_may_fill_an_empty_folder():
    cameras, pixels = scenes.views()
    sideways = [np.ascontiguousarray(np.rot90(photo)) for photo in pixels for _ in range(2)]
    scenes.write_video("walk.MOV", sideways, prepare=lambda stream: stream.set_display_rotation(-90))
    Path("data").mkdir()
    assert succeed("poses", "walk.MOV", "-o", "data").stdout.endswith("\n8 of 8 photos placed\n")
    assert {path.name for path in Path("data").iterdir()} == {"images", "sparse"}
    degrees, distance = scenes.pose_errors([view.camera for view in nsss.read_capture("data").views], cameras)
    assert degrees < 1 and distance < 0.02


def test_a_walk_straight_ahead_gets_its_true_poses():
    cameras, pixels = scenes.walk(6)
    scenes.write_video("corridor.mp4", pixels)
    result = succeed("poses", "corridor.mp4", "-o", "data")
    assert result.stdout.endswith("\n6 of 6 photos placed\n") and "no depth" not in result.stderr
    degrees, distance = scenes.pose_errors([view.camera for view in nsss.read_capture("data").views], cameras)
    assert degrees < 1 and distance < 0.02


def test_unrelated_photos_are_refused_with_advice():
    Path("mixed").mkdir()
    for seed in range(2):
        Image.fromarray(scenes.texture(seed)).save(f"mixed/{seed}.jpg")
    Image.new("RGB", (64, 64)).save("mixed/blank.jpg")
    before = everything()
    message = refusal("fit", "mixed")
    assert "mixed: 0 of 3 photos placed" in message and "Walk around" in message
    assert everything() == before


def test_turning_on_the_spot_does_not_pass_for_a_success():
    Path("spin").mkdir()
    wall = Image.fromarray(scenes.texture(0, (600, 300)))
    wide, lens = (
        np.array([[360, 0, x / 2], [0, 360, y / 2], [0, 0, 1]]) for x, y in (wall.size, scenes.SIZE)
    )
    for degrees in range(-15, 16, 6):
        warp = wide @ Rotation.from_euler("y", degrees, degrees=True).as_matrix() @ np.linalg.inv(lens)
        photo = wall.transform(
            scenes.SIZE, Image.Transform.PERSPECTIVE, (warp / warp[2, 2]).flat[:8], Image.Resampling.BICUBIC
        )
        photo.save(f"spin/{degrees + 15}.png")
    assert "the camera turned on the spot" in succeed("poses", "spin", "-o", "data").stderr


def test_poses_that_contradict_the_matches_are_not_passed_on(photos, monkeypatch):
    monkeypatch.setattr(finding, "solve", lambda *_: None)
    assert "0 of 4 photos placed, as their matches contradict" in refusal("poses", photos, "-o", "data")
    assert not Path("data").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("poses empty -o data", "empty: holds no photos and no video"),
        ("poses absent -o data", "absent: no such folder or file"),
        ("fit empty", "empty: holds no photos and no video"),
        ("poses walk/0.png -o data", "0.png: is one photo"),
        ("fit walk/0.png", "0.png: is one photo"),
        ("poses mine/capture/notes.txt -o data", "notes.txt: is neither a folder nor a video"),
        ("poses corrupt.mp4 -o deep/down/data", "corrupt.mp4: cannot be read as a video"),
        ("poses corrupt.mp4 -o data --frames 2", "--frames"),
        ("poses walk -o data --frames 20", "--frames is for a video"),
        ("poses walk -o walk/data", "which nsss leaves alone"),
        ("poses walk -o mine", "mine: already holds capture"),
        ("poses walk -o corrupt.mp4", "corrupt.mp4: is not a folder"),
        ("fit corrupt.mp4", "corrupt.mp4: cannot be read as a video"),
        ("fit walk -o walk/run", "leaves alone"),
        ("fit walk -o mine --overwrite", "is where the poses would go"),
        ("fit walk --set stepz=4", "Did you mean steps?"),
        ("fit walk --init absent.ply", "absent.ply does not exist"),
        ("fit walk --device cuda", "--device cpu"),
        ("fit walk --resume --overwrite", "does not go with --overwrite"),
        ("fit broken", "cameras.bin"),
    ],
)
def test_a_mistake_gives_one_message_at_once_and_leaves_nothing(photos, monkeypatch, line, words):
    forbid_solving(monkeypatch)
    monkeypatch.setattr(availability, "why_unavailable", lambda: "there is no GPU")
    shutil.copytree(photos, "broken/images")
    for folder in ("empty", "mine/capture", "broken/sparse/0"):
        Path(folder).mkdir(parents=True)
    for file in ("corrupt.mp4", "mine/capture/notes.txt", "broken/sparse/0/cameras.bin"):
        Path(file).write_bytes(b"\0\0\0\x18ftypmp42" + bytes(range(200)))
    before = everything()
    assert words in refusal(*line.split())
    assert everything() == before


def test_a_platform_without_pycolmap_is_told_what_to_do(photos, monkeypatch):
    import_pycolmap.cache_clear()
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    message = refusal("poses", photos, "-o", "data")
    assert "Finding poses needs pycolmap" in message and "run COLMAP itself" in message


def test_two_commands_cannot_share_an_output(photos):
    with staged(Path("data")):
        assert "another nsss is writing it" in refusal("poses", photos, "-o", "data")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send a process these signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_no_capture_and_no_process(name):
    scenes.write_photos(Path("walk"))
    before, number = everything(), getattr(signal, name)
    with start("poses", "walk", "-o", "data") as process:
        assert any(line.startswith(b"Finding features") for line in process.stderr)
        (worker,) = psutil.Process(process.pid).children()
        process.send_signal(number)
        said = process.stderr.read().decode()
    if name == "SIGKILL":
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
        assert not Path("data").exists() and not list(Path().rglob("sparse"))
        with staged(Path("data")) as draft:
            assert not any(draft.iterdir())
    else:
        assert (
            process.returncode == 128 + number and "Nothing was written" in said and "Traceback" not in said
        )
        assert everything() == before and not worker.is_running()


def test_overwrite_deletes_nothing_that_nsss_did_not_write(photos, monkeypatch):
    monkeypatch.setattr(finding, "solve", lambda *_: [[0, 1, 2]])
    run = RunFolder(Path("run"))

    def pose(source, on_progress=lambda *_: None):
        return pose_in_run(find_source(source), run, on_progress, resume=False, overwrite=True)

    pose(photos)
    Path("run/model.ply").touch()
    Path("link").symlink_to("run/capture/images")
    with pytest.raises(NsssError, match="holds the photos themselves"):
        pose("link")

    scenes.write_photos(photos, 5)
    mine = Path("run/capture/images/mine.png")
    with pytest.raises(NsssError, match=r"did not write \(images/mine.png\)"):
        pose(photos, lambda *_: mine.touch())  # while the poses are being found
    assert mine.exists() and Path("run/model.ply").exists()

    mine.rename("run/capture/.DS_Store")
    run.capture.rename("elsewhere")
    run.capture.symlink_to("../elsewhere")
    with pytest.raises(NsssError, match="is where the poses would go"):
        pose(photos)
    run.capture.unlink()
    Path("elsewhere").rename(run.capture)
    assert str(pose(photos)) == "3 of 5 photos placed" and run.files() == [run.model]


def test_fit_finds_poses_once_and_keeps_them_in_the_run(photos, monkeypatch):
    before = everything(photos)
    Path("runs/walk/.capture.nsss-partial/capture/images").mkdir(parents=True)  # as kill -9 leaves it
    with monkeypatch.context() as patch:
        patch.setattr("nsss.train.memory.RESULT_BYTES", 10**15)  # it fails before its first step
        assert "of memory" in refusal("fit", photos, "--resume", *QUICK)
    assert [path.name for path in Path("runs/walk").iterdir()] == ["capture"]

    with monkeypatch.context() as patch:
        forbid_solving(patch)
        assert "Output   runs/walk\n" in succeed("fit", photos, "--resume", *QUICK).stderr.replace("\\", "/")
        assert "from the checkpoint" in succeed("fit", photos, "--resume").stderr
        assert "already holds" in refusal("fit", photos, "-o", "runs/walk")
        assert everything(photos) == before

        Path("runs/walk").rename("moved")
        photos = photos.rename("moved photos")
        assert "from the checkpoint" in succeed("fit", photos, "-o", "moved", "--resume").stderr
        assert "Using the poses" in succeed("fit", photos, "-o", "moved", "--overwrite", *QUICK).stderr
        assert "1 held-out views" in succeed("eval", "moved").stdout
        succeed("render", "moved", "-o", "moved/renders")
        assert Path("moved/renders/0.png").exists()

        scenes.write_photos(photos, 5)
        assert "from other photos" in refusal("fit", photos, "-o", "moved", "--resume")
    assert "5 of 5 photos placed" in succeed("fit", photos, "-o", "moved", "--overwrite", *QUICK).stderr
    assert len(nsss.read_capture("moved/capture").views) == 5 and Path("moved/renders/0.png").exists()
