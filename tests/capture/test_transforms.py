import json
import math
from dataclasses import replace

import numpy as np
import pytest

from nsss.capture import read_capture
from tests.capture import scenes
from tests.capture.scenes import CENTRED, LENS, NAMES, assert_reads, assert_refused, frame, lens_keys, warning

ANGLE_X, ANGLE_Y = 2 * math.atan(24 / 50), 2 * math.atan(18 / 50)
MATRIX = np.array(frame(0, "")["transform_matrix"])


def write(root, lens=LENS, names=NAMES, **keys):
    scenes.write_photos(root, names, lens)
    return scenes.write_json(root / "transforms.json", names, **keys)


def names_of(views):
    return [view.name for view in views]


def write_blender(root, **parts):
    for part, count in parts.items():
        stems = [f"./{part}/r_{index}" for index in range(count)]
        scenes.write_photos(root, [f"{stem}.png" for stem in stems], CENTRED)
        scenes.write_json(root / f"transforms_{part}.json", stems, camera_angle_x=ANGLE_X)


def test_blenders_files_give_the_split(tmp_path):
    write_blender(tmp_path, train=2, val=1, test=1)
    scenes.write_photos(tmp_path, ["test/r_0_depth_0001.png"])
    capture = assert_reads(tmp_path, ["train/r_0.png", "train/r_1.png", "test/r_0.png", "val/r_0.png"])
    assert names_of(capture.train) == ["train/r_0.png", "train/r_1.png"]
    assert names_of(capture.test) == ["test/r_0.png"]
    assert scenes.kinds(capture) == {"no-points"}
    assert (capture.split(0).train, capture.split(0).test) == (capture.views, [])


@pytest.mark.parametrize(("parts", "held_out"), [({"val": 1}, "val/r_0.png"), ({}, "train/r_0.png")])
def test_blender_without_a_test_file(tmp_path, parts, held_out):
    write_blender(tmp_path, train=2, **parts)
    assert names_of(read_capture(tmp_path).test) == [held_out]


def test_a_test_file_that_copies_the_training_file_scores_no_training_photo(tmp_path):
    write_blender(tmp_path, train=2)
    (tmp_path / "transforms_test.json").write_text((tmp_path / "transforms_train.json").read_text())
    capture = read_capture(tmp_path)
    assert (names_of(capture.train), names_of(capture.test)) == (["train/r_1.png"], ["train/r_0.png"])
    assert len(warning(capture, "repeated-photos").names) == 2


@pytest.mark.parametrize(
    ("lens", "keys"),
    [
        (LENS, lens_keys()),
        (LENS, {key: float(value) for key, value in lens_keys().items()}),
        (LENS, {key: str(value) for key, value in lens_keys().items()}),
        (LENS, {key: 4 * value for key, value in lens_keys().items()}),
        (LENS, {key: value / 8 for key, value in lens_keys().items()}),
        (LENS, lens_keys() | {"w": None, "h": None}),
        (LENS, lens_keys() | {"camera_angle_x": 0.1, "camera_model": "OPENCV", "k1": 0, "is_fisheye": False}),
        (CENTRED, {"fl_x": 50}),
        (CENTRED, {"fl_x": 100, "w": 96}),
        (CENTRED, {"camera_angle_y": ANGLE_Y}),
        (CENTRED, {"x_fov": math.degrees(ANGLE_X)}),
        (replace(CENTRED, fy=60), {"camera_angle_x": ANGLE_X, "camera_angle_y": 2 * math.atan(18 / 60)}),
    ],
)
@pytest.mark.parametrize("level", ["file", "frame"])
def test_ways_to_give_intrinsics(tmp_path, lens, keys, level):
    frames = [frame(index, name, **keys) for index, name in enumerate(NAMES)]
    write(tmp_path, lens, **(keys if level == "file" else {"frames": frames}))
    assert_reads(tmp_path)


def test_a_frame_overrides_the_file(tmp_path):
    frames = [frame(0, "a.png"), frame(1, "b.png", camera_angle_x=2 * math.atan(24 / 70), cy=10)]
    write(tmp_path, **lens_keys(), frames=frames)
    scenes.save(tmp_path / "b.png", scenes.painted(scenes.posed(1, replace(LENS, fx=70, cy=10))))
    assert_reads(tmp_path, NAMES[:2])


def test_pixel_intrinsics_without_a_size_warn_when_the_photos_look_shrunk(tmp_path):
    write(tmp_path, fl_x=100, cx=48, cy=36)
    assert len(warning(read_capture(tmp_path), "unsized-camera").names) == 3


def test_a_focal_length_without_a_size_warns_in_a_shrunk_folder(tmp_path):
    scenes.write_photos(tmp_path / "images_2", lens=CENTRED)
    listed = [f"images/{name}" for name in NAMES]
    scenes.write_json(tmp_path / "transforms.json", listed, fl_x=100)
    assert warning(read_capture(tmp_path), "unsized-camera").names == tuple(NAMES)
    scenes.write_json(tmp_path / "transforms.json", listed, fl_x=100, w=96, h=72)
    assert "unsized-camera" not in scenes.kinds(assert_reads(tmp_path))


@pytest.mark.parametrize("matrix", [MATRIX[:3], MATRIX.ravel(), MATRIX * [0.01, 0.02, 3, 1], MATRIX.round(4)])
def test_ways_to_give_a_pose(tmp_path, matrix):
    write(tmp_path, **lens_keys(), frames=[{"file_path": "a", "transform_matrix": matrix.tolist()}])
    rotation = assert_reads(tmp_path, NAMES[:1]).views[0].camera.rotation
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)


def test_utm_coordinates_keep_their_millimetres(tmp_path):
    matrix = MATRIX.copy()
    matrix[:3, 3] = 500_000.001, 9_300_000.002, 120.003
    write(tmp_path, **lens_keys(), frames=[{"file_path": "a", "transform_matrix": matrix.tolist()}])
    np.testing.assert_allclose(
        read_capture(tmp_path).views[0].camera.centre, matrix[:3, 3], rtol=0, atol=1e-6
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(tmp_path, encoding):
    scenes.write_photos(tmp_path, ["images/é.png"])
    document = {**lens_keys(), "frames": [frame(0, ".\\images\\é.png")]}
    text = json.dumps(document, indent=1, ensure_ascii=False)
    (tmp_path / "Transforms.json").write_text(text, encoding=encoding, newline="\r\n")
    assert_reads(tmp_path, ["images/é.png"])


def test_any_json_with_frames(tmp_path):
    write(tmp_path, **lens_keys()).rename(tmp_path / "fox.json")
    (tmp_path / "settings.json").write_text('{"frames": 24, // not even JSON')
    assert_reads(tmp_path)
    assert assert_reads(tmp_path / "fox.json").folder == tmp_path


@pytest.mark.parametrize("start", ["../home/zoe/", "{root}/home/zoe/"])
@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["a/z.png", "b/y.png"], ["z.png", "y.png"]),
        (["left/0.png", "right/0.png"], ["outside-1/0.png", "outside-2/0.png"]),
    ],
)
def test_no_folder_outside_the_capture_is_in_a_name(tmp_path, start, files, names):
    scenes.write_photos(tmp_path / "home/zoe", files)
    listed = [start.format(root=tmp_path) + file for file in files]
    capture = read_capture(scenes.write_json(tmp_path / "poses/transforms.json", listed, **lens_keys()))
    assert names_of(capture.views) == [view.output_name for view in capture.views] == names
    assert names_of(capture.test) == names[:1]
    assert capture.holds(tmp_path / "home/zoe" / files[0]) and not capture.holds(tmp_path / "home/runs/a")
    (tmp_path / "home/zoe" / files[0]).unlink()
    assert names_of(read_capture(capture.root).views) == names[1:]


def test_absolute_paths_into_a_capture_that_is_opened_through_a_link(tmp_path):
    scenes.write_photos(tmp_path / "zoe/scan/images")
    listed = [str(tmp_path / "zoe/scan/images" / name) for name in NAMES]
    scenes.write_json(tmp_path / "zoe/scan/transforms.json", listed, **lens_keys())
    (tmp_path / "link").symlink_to("zoe/scan")
    assert_reads(tmp_path / "link", [f"images/{name}" for name in NAMES])


@pytest.mark.parametrize("level", ["file", "frame"])
@pytest.mark.parametrize(
    ("keys", "model"),
    [
        ({"model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE"),
        ({"model": "kannala-brandt4"}, "OPENCV_FISHEYE"),
        ({"camera_type": "CameraType.FISHEYE"}, "OPENCV_FISHEYE"),
        ({"cameraModel": "opencv_fisheye"}, "OPENCV_FISHEYE"),
        ({"camera_model": "pinhole", "distortion_model": "equidistant"}, "OPENCV_FISHEYE"),
        ({"camera": {"model": "OPENCV_FISHEYE"}}, "OPENCV_FISHEYE"),
        ({"fisheye": True}, "OPENCV_FISHEYE"),
        ({"camera_model": "THIN_PRISM_FISHEYE", "sx1": 0.01}, "THIN_PRISM_FISHEYE"),
        ({"model": "OPENCV", "k4": 0.1, "k5": 0, "k6": 0}, "FULL_OPENCV"),
        ({"model": "iPhone 12", "camera_type": "perspective", "type": "train"}, "OPENCV"),
        ({"lens_model": "iPhone 15 back camera 5.96mm f/1.6", "camera": "RICOH THETA"}, "OPENCV"),
        ({"type": "PERSP", "panorama_type": "FISHEYE_EQUISOLID"}, "OPENCV"),  # Blender always has the second
        ({"model": "goldfish", "model_name": "spheres"}, "OPENCV"),
        ({"lens_type": "fisheye"}, "OPENCV_FISHEYE"),
    ],
)
@scenes.needs_pycolmap
def test_a_lens_under_another_key(tmp_path, keys, model, level):
    write(
        tmp_path, **lens_keys(), k1=0.05, **(keys if level == "file" else {"frames": [frame(0, "a", **keys)]})
    )
    assert read_capture(tmp_path).views[0].lens.model == model


def test_a_surveys_angles_are_no_distortion(tmp_path):
    write(tmp_path, **lens_keys(), omega=1.5, phi=0.2, kappa=90)
    assert_reads(tmp_path)


def test_a_mask_path_keeps_what_is_white_whatever_its_name(tmp_path):
    write(tmp_path, **lens_keys(), mask_path="dynamic_mask_a.png")
    scenes.save(tmp_path / "dynamic_mask_a.png", kept := np.tri(36, 48, dtype=bool))
    np.testing.assert_array_equal(read_capture(tmp_path).views[0].photo().mask, kept)


def test_one_mask_for_every_frame(tmp_path):
    write(tmp_path, **lens_keys(), mask_path="rim.png")
    scenes.save(tmp_path / "rim.png", np.tri(36, 48, dtype=bool))
    assert {view.mask_file.path.name for view in read_capture(tmp_path).views} == {"rim.png"}


@pytest.mark.parametrize(
    ("lists", "train", "test"),
    [
        ({"train_filenames": ["./a.png"], "test_filenames": ["c.png"], "val_filenames": ["b.png"]}, "a", "c"),
        ({"train_filenames": ["a.png"], "val_filenames": ["b.png"]}, "a", "b"),
        ({"train_filenames": ["b.png"]}, "b", "ac"),
        ({"test_filenames": ["b.png"]}, "ac", "b"),
        ({"test_filenames": NAMES}, "bc", "a"),
    ],
)
def test_nerfstudios_lists_give_the_split(tmp_path, lists, train, test):
    write(tmp_path, **lens_keys(), **lists)
    capture = read_capture(tmp_path)
    assert names_of(capture.train) == [f"{stem}.png" for stem in train]
    assert names_of(capture.test) == [f"{stem}.png" for stem in test]


def test_points_are_not_moved_by_the_applied_transform(tmp_path):
    applied = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]
    write(tmp_path, **lens_keys(), ply_file_path="sparse_pc.ply", applied_transform=applied)
    scenes.write_ply(tmp_path / "sparse_pc.ply", ["double x", "double y", "double z"], scenes.POINTS)
    capture = assert_reads(tmp_path)
    np.testing.assert_array_equal(capture.points, scenes.POINTS)
    assert capture.warnings == []


def test_mask_paths(tmp_path):
    write(tmp_path, **lens_keys(), frames=[frame(0, "a.png", mask_path="cut\\x.png"), frame(1, "b.png")])
    assert_refused(tmp_path, "frames[0]", "cut/x.png is missing")
    mask = np.tri(36, 48, dtype=bool)
    scenes.save(tmp_path / "cut/x.png", mask)
    masked, whole = read_capture(tmp_path).views
    np.testing.assert_array_equal(masked.photo().mask, mask)
    assert whole.photo().mask.all()


def test_a_file_without_a_focal_length_is_refused(tmp_path):
    write(tmp_path)
    assert_refused(tmp_path, "transforms.json", '"fl_x"', '"camera_angle_x"')


def with_matrix(matrix):
    return {"frames": [{"file_path": "a.png", "transform_matrix": np.asarray(matrix).tolist()}]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"frames": None}, ['list under "frames"']),
        ({"frames": []}, ["lists no photos"]),
        ({"frames": [7]}, ["frames[0]", "found 7"]),
        ({"frames": [{}]}, ["frames[0]", '"file_path"']),
        ({"frames": [{"file_path": "a.png"}]}, ["frames[0] (a.png)", '"transform_matrix"']),
        (with_matrix(MATRIX * np.nan), ["finite numbers"]),
        (with_matrix(MATRIX[:3, :3]), ["4×4"]),
        (with_matrix(MATRIX.T), ["transpose"]),
        (with_matrix(MATRIX * [-1, 1, 1, 1]), ["mirrored"]),
        (with_matrix(MATRIX * [0, 0, 0, 1]), ["rotation"]),
        ({"fl_x": None}, ['"fl_x"', "null"]),
        ({"fl_x": "wide"}, ['"fl_x"', "'wide'"]),
        ({"fl_x": 10**400}, ['"fl_x"']),
        ({"fl_x": 0}, ["positive"]),
        ({"frames": [frame(0, "a", camera_angle_x=50)]}, ["radians", "found 50"]),
        ({"w": 36, "h": 48}, ["48×36", "36×48"]),
        ({"camera_model": "EQUIRECTANGULAR"}, ["perspective views"]),
        ({"camera_model": "FISHEYE624"}, ["'FISHEYE624'", "OPENCV_FISHEYE"]),
        ({"model": "EQUIRECTANGULAR"}, ['"model"', "perspective views"]),
        ({"camera_model": "OPENCV", "projection": "spherical"}, ['"projection"', "perspective views"]),
        ({"type": "PANO"}, ["perspective views"]),
        ({"latlong": True}, ["perspective views"]),
        ({"model": "FISHEYE624"}, ["'FISHEYE624'", '"model"']),
        ({"camera_type": "omnidirectional"}, ["'OMNIDIRECTIONAL'"]),
        ({"camera_type": 2}, ["'2'", '"camera_type"']),
        ({"distortion_coefficients": [0.1, 0, 0, 0]}, ['"distortion_coefficients"']),
        ({"is_fisheye": "false"}, ['"is_fisheye"']),
        ({"distortion_params": [0.1]}, ['"distortion_params"']),
        ({"ply_file_path": "gone.ply"}, ["gone.ply", "missing"]),
        ({"test_filenames": ["elsewhere/a.png"]}, ['"test_filenames" names no frame']),
        ({"train_filenames": "a.png"}, ["list of paths"]),
    ],
)
def test_faulty_values_are_refused(tmp_path, keys, words):
    write(tmp_path, names=NAMES[:1], **lens_keys() | keys)
    assert_refused(tmp_path, "transforms.json", *words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'{\n"frames": [1,\n', "line 3 column 1"),
        (b"[" * 100_000, "nested too deeply"),
        (b'"\xe9"', "UTF-8"),
        (b"[]", "frames"),
    ],
    ids=["cut short", "nested deeply", "Latin-1", "a list"],
)
def test_faulty_json_is_refused(tmp_path, text, words):
    (tmp_path / "transforms.json").write_bytes(text)
    assert_refused(tmp_path, "transforms.json", words)
