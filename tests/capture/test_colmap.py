import re
import struct

import numpy as np
import pytest

from nsss.capture import read_capture
from nsss.capture.formats import colmap_text
from nsss.capture.projection import import_pycolmap
from tests.capture import scenes
from tests.capture.scenes import COLOURS, NAMES, POINTS, assert_reads, assert_refused, edit, kinds, warning

WRITERS = [scenes.write_text_model, scenes.write_binary_model]
XYZ = ["double x", "double y", "double z"]


@pytest.fixture
def text(tmp_path):
    return scenes.write_colmap(tmp_path)


@pytest.fixture
def binary(tmp_path):
    return scenes.write_colmap(tmp_path, write_model=scenes.write_binary_model)


@pytest.mark.parametrize("write_model", WRITERS)
def test_text_and_binary_give_the_same_capture(tmp_path, write_model):
    scenes.write_colmap(tmp_path, write_model=write_model)
    capture = assert_reads(tmp_path, levels=0)
    np.testing.assert_array_equal(capture.points, POINTS, strict=True)
    np.testing.assert_array_equal(capture.colours, COLOURS, strict=True)
    assert capture.warnings == []


@pytest.mark.parametrize("write", ["write_text", "write_binary"])
@scenes.needs_pycolmap
def test_a_rig_written_by_colmap_gives_each_photo_its_own_pose(tmp_path, write):
    pycolmap = import_pycolmap()
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=2, num_points3D=20
    )
    model = pycolmap.synthesize_dataset(options)
    (tmp_path / "sparse").mkdir()
    getattr(model, write)(tmp_path / "sparse")
    assert len(list(tmp_path.glob("sparse/rigs.*"))) == 1
    for image in model.images.values():
        scenes.save(tmp_path / "images" / image.name, np.zeros((48, 64), np.uint8))
    capture = read_capture(tmp_path)
    assert len(capture.views) == 4
    for view in capture.views:
        pose = model.find_image_with_name(view.name).cam_from_world().matrix()
        np.testing.assert_allclose(view.camera.rotation, pose[:, :3], atol=1e-12)
        np.testing.assert_allclose(view.camera.translation, pose[:, 3], atol=1e-12)
    np.testing.assert_allclose(capture.points, [model.points3D[i].xyz for i in sorted(model.points3D)])


@pytest.mark.parametrize("write_model", WRITERS)
def test_a_name_is_the_rest_of_its_line(tmp_path, write_model):
    names = ["a (1).png", "two  spaces #2.png", "été/[0] 1 2.png", "left/0.png", "right/0.png", "1 2 3.png"]
    scenes.write_colmap(tmp_path, names, write_model=write_model)
    assert_reads(tmp_path, names)


RETYPED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "mark without comments": lambda text: "\ufeff" + re.sub(r"#.*\n", "", text),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF converted twice": lambda text: text.replace("\n", "\r\r\n"),
    "tabs": lambda text: re.sub(r"(?m)^[^#].*", lambda line: line[0].replace(" ", "\t"), text),
    "padding": lambda text: "  " + text.replace("\n", " \t\n  "),
    "no last line break": str.rstrip,
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "more blank lines": lambda text: "\n" + text.replace("\n", "\n\n\n"),
    "comments between lines": lambda text: text.replace("\n", "\n# checked\n"),
    "no keypoint lines": lambda text: re.sub(r"(?m)^(1\.5 2\.5.*)?\n", "", text),
    "quoted names": lambda text: re.sub(r"(\w\.png)", r'"\1"', text),
    "floats for integers": lambda text: text.replace("7 PINHOLE 48 36", "7.0 pinhole 48.0 3.6e1"),
}


@pytest.mark.parametrize("retype", RETYPED.values(), ids=RETYPED)
def test_text_as_editors_and_scripts_leave_it(tmp_path, text, retype):
    for path in text.iterdir():
        path.write_bytes(retype(path.read_text()).encode())
    capture = assert_reads(tmp_path, levels=0)
    np.testing.assert_array_equal(capture.points, POINTS)
    assert capture.warnings == []


def test_names_that_are_numbers_are_not_taken_for_keypoints(tmp_path):
    scenes.write_photos(tmp_path / "images", ["1.png", "2.png", "3.png"])
    scenes.write_text_model(tmp_path / "sparse", ["1", "2", "3"])
    edit(tmp_path / "sparse/images.txt", "\n\n", "\n")
    assert_reads(tmp_path, ["1.png", "2.png", "3.png"])


def test_a_photo_commented_out_by_hand(tmp_path, text):
    edit(text / "images.txt", "\n8 ", "\n# 8 ")
    capture = assert_reads(tmp_path, NAMES[:2])
    assert "promises 3 images, but it holds 2" in str(warning(capture, "short-file"))


def test_quaternions_are_normalised(tmp_path, text):
    pose = scenes.pose_numbers(1)[:4]
    edit(text / "images.txt", scenes.spaced(pose), scenes.spaced([-2 * part for part in pose]))
    assert_reads(tmp_path, levels=0)


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("cameras.txt", " 19.25", "", ["line 3", "4 parameters for PINHOLE", "found 3"]),
        ("cameras.txt", " 19.25", " 19.25 0.1", ["line 3", "found 5"]),
        ("cameras.txt", "7 PINHOLE", "7 PINHOLES", ["line 3", "'PINHOLES'", "SIMPLE_RADIAL"]),
        ("cameras.txt", "19.25", "19,25", ["line 3", "19,25", "decimal points"]),
        ("cameras.txt", "50.0", "nan", ["line 3", "finite"]),
        ("cameras.txt", "50.0", "-50.0", ["line 3", "positive"]),
        ("cameras.txt", "48 36", "0 36", ["line 3", "0×36"]),
        ("cameras.txt", "9 PINHOLE", "7 PINHOLE", ["line 3", "twice"]),
        ("cameras.txt", "PINHOLE 10 10 1 1 5 5", "EQUIRECTANGULAR 10 5 10 5", ["line 2", "perspective"]),
        ("images.txt", " 7 b.png", " 4 b.png", ["line 4", "b.png uses camera 4", "9, 7"]),
        ("images.txt", " 7 b.png", " 7", ["line 4", "CAMERA_ID NAME"]),
        ("images.txt", " 7 b.png", " b.png", ["line 4", "CAMERA_ID NAME"]),
        ("images.txt", str(scenes.pose_numbers(1)[5]), "nan", ["line 4", "finite pose", "b.png"]),
        ("images.txt", scenes.spaced(scenes.pose_numbers(1)[:4]), "0 0 0 0", ["line 4", "quaternion"]),
        ("images.txt", "b.png", "c.png", ["line 4", "another pose", "line 2"]),
        ("points3D.txt", "-0.3", "x", ["line 3", "X Y Z", "10 x 0.1"]),
        ("points3D.txt", " 3 0.5 2 1\n", "\n", ["line 3", "X Y Z"]),
        ("points3D.txt", "90 200", "90 300", ["line 2", "0 to 255"]),
    ],
)
def test_faulty_text_is_refused_with_its_line(tmp_path, text, file, old, new, words):
    edit(text / file, old, new)
    assert_refused(tmp_path, file, *words)


def test_a_faulty_image_line_is_not_taken_for_missing_keypoints(tmp_path, text):
    edit(text / "images.txt", "\n\n", "\n")
    edit(text / "images.txt", " 7 a.png", " a.png")
    assert_refused(tmp_path, "images.txt, line 5")


def test_points_are_read_across_blocks(tmp_path, text, monkeypatch):
    monkeypatch.setattr(colmap_text, "CHARACTERS_AT_ONCE", 30)
    np.testing.assert_array_equal(read_capture(tmp_path).points, POINTS)
    edit(text / "points3D.txt", "255 0 7", "255 0 ?")
    assert_refused(tmp_path, "points3D.txt, line 4")


@pytest.mark.parametrize(("file", "end"), [("images.txt", "3.5 4."), ("points3D.txt", "30 0.5 2")])
def test_text_cut_in_the_middle_of_a_line_is_refused(tmp_path, text, file, end):
    whole = (text / file).read_text()
    (text / file).write_text(whole[: whole.index(end) + len(end)])
    assert_refused(tmp_path, file, "promises 3", "holds 1")


def test_utf_16_is_refused(tmp_path, text):
    (text / "cameras.txt").write_text((text / "cameras.txt").read_text(), encoding="utf-16")
    assert_refused(tmp_path, "cameras.txt, line 1", "UTF-8")


@pytest.mark.parametrize("file", ["cameras.bin", "images.bin", "points3D.bin"])
def test_binary_files_of_the_wrong_length_are_refused(tmp_path, binary, file):
    whole = (binary / file).read_bytes()
    counts = [struct.pack("<Q", count) + whole[8:] for count in (0, 4, 2**40, 2**64 - 1)]
    for damaged in [*(whole[:length] for length in range(0, len(whole), 5)), whole + b"\0", *counts]:
        (binary / file).write_bytes(damaged)
        assert_refused(tmp_path, file, "expected")


def test_a_track_longer_than_the_file_is_refused(tmp_path, binary):
    data = bytearray((binary / "points3D.bin").read_bytes())
    struct.pack_into("<Q", data, 8 + 43, 2**64 - 1)
    (binary / "points3D.bin").write_bytes(data)
    assert_refused(tmp_path, "points3D.bin", "expected 3 points", "ends after 1")


@pytest.mark.parametrize("model_id", [-1, 99])
def test_an_unknown_binary_camera_model_is_refused(tmp_path, binary, model_id):
    data = bytearray((binary / "cameras.bin").read_bytes())
    struct.pack_into("<i", data, 12, model_id)
    (binary / "cameras.bin").write_bytes(data)
    assert_refused(tmp_path, "cameras.bin, camera 7", f"found {model_id}")


def test_half_a_model_is_refused(tmp_path, binary):
    (binary / "cameras.bin").unlink()
    assert_refused(tmp_path, str(binary), "found only images.bin")


def test_binary_wins_over_text_and_says_so(tmp_path, binary):
    scenes.write_text_model(binary, NAMES[:1])
    assert "binary" in str(warning(assert_reads(tmp_path), "other-models"))


@pytest.mark.parametrize("write_model", WRITERS)
def test_no_points(tmp_path, write_model):
    scenes.write_photos(tmp_path / "images")
    write_model(tmp_path / "sparse", points=POINTS[:0])
    for _ in ("an empty file", "no file"):
        capture = assert_reads(tmp_path)
        assert capture.points.shape == capture.colours.shape == (0, 3)
        assert kinds(capture) == {"no-points"}
        for path in tmp_path.glob("sparse/points3D.*"):
            path.unlink()


@pytest.mark.parametrize(
    ("columns", "colours", "expected"),
    [
        (["uchar red", "uchar green", "uchar blue"], COLOURS, COLOURS),
        (["float red", "float green", "float blue"], COLOURS / 255, COLOURS),
        (["float r", "float g", "float b"], COLOURS, COLOURS),
        (["ushort red", "ushort green", "ushort blue"], COLOURS.astype(int) * 257, COLOURS),
        ([], COLOURS[:, :0], 128),
    ],
)
def test_points_only_as_ply(tmp_path, text, columns, colours, expected):
    (text / "points3D.txt").write_text("# left empty by the exporter\n")
    rows = [[*point, *colour] for point, colour in zip(POINTS, colours, strict=True)]
    scenes.write_ply(text / "points3d.ply", XYZ + columns, rows)
    capture = read_capture(tmp_path)
    np.testing.assert_array_equal(capture.points, POINTS)
    np.testing.assert_array_equal(capture.colours, expected)


def test_a_ply_without_positions_is_refused(tmp_path, text):
    (text / "points3D.txt").unlink()
    scenes.write_ply(text / "points3D.ply", XYZ[:2], [[0, 0]])
    assert_refused(tmp_path, "points3D.ply", "found x, y")


@pytest.mark.parametrize("write_model", WRITERS)
def test_points_that_are_not_finite_are_dropped(tmp_path, write_model):
    scenes.write_photos(tmp_path / "images")
    write_model(tmp_path / "sparse", points=POINTS * [[np.nan], [1], [1e300]])
    capture = read_capture(tmp_path)
    np.testing.assert_array_equal(capture.points, POINTS[1:2])
    np.testing.assert_array_equal(capture.colours, COLOURS[1:2])
    assert "dropped 2 points" in str(warning(capture, "bad-points"))


@pytest.mark.parametrize(("shift", "words"), [([0, 0, 6], "behind the cameras"), ([50, 0, 0], "only 0%")])
def test_points_that_the_cameras_do_not_see(tmp_path, text, shift, words):
    scenes.write_text_model(text, points=POINTS + shift)
    assert words in str(warning(read_capture(tmp_path), "points-unseen"))
