import json
from dataclasses import replace

import numpy as np
import pytest

from nsss.errors import NsssError
from nsss.paths.framing import poses_of
from nsss.paths.nerfstudio import denormalised, read_path
from tests.paths import rigs
from tests.paths.documents import matrix_of, path_document

AT_Z_5 = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 5, 0, 0, 0, 1]


@pytest.fixture
def save(tmp_path):
    def write(document, name="path.json", encoding="utf-8"):
        (tmp_path / name).write_text(json.dumps(document), encoding=encoding)
        return tmp_path / name

    return write


def with_entry(**entry):
    return {
        "render_width": 200,
        "render_height": 100,
        "camera_path": [{"camera_to_world": AT_Z_5, "fov": 90} | entry],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "matrix",
    [
        AT_Z_5,
        AT_Z_5[:12],
        np.reshape(AT_Z_5, (4, 4)).tolist(),
        [3, 0, 0, 0, 0, 3, 0, 0, 0, 0, 3, 5, 0, 0, 0, 1],
    ],
)
def test_a_camera_looks_down_its_z_with_y_up_and_a_vertical_fov(save, matrix, encoding):
    (camera,) = read_path(save(with_entry(camera_to_world=matrix), encoding=encoding)).shot.frames()
    pixels, depths = camera.pixels_of(np.array([[0.0, 0, 0], [5, 5, 0]]))
    np.testing.assert_allclose(pixels, [[100, 50], [150, 0]], atol=1e-9)
    assert depths.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("keys", "fps"),
    [
        ({}, 30),
        ({"fps": 24}, 24),
        ({"seconds": 0.375}, 32),
        ({"fps": 5, "seconds": 2.5}, 5),
        ({"fps": 24, "seconds": 6}, 2),
    ],
)
def test_each_entry_is_a_frame_and_seconds_beat_fps(save, keys, fps):
    shot = read_path(save(path_document(rigs.ring(12), **keys))).shot
    assert shot.fps == fps
    np.testing.assert_allclose(poses_of(shot.frames())[0], poses_of(rigs.ring(12))[0], atol=1e-9)


def test_a_longer_video_gets_cameras_in_between(save):
    document = path_document(rigs.ring(2, elevation=0, end=40), fps=1)
    document["camera_path"][0]["fov"] = 90
    first, middle, last = replace(read_path(save(document)).shot, seconds=3).frames(max_size=40)
    np.testing.assert_allclose(middle.rotation, rigs.ring(1, 0, start=10)[0].rotation, atol=1e-9)
    np.testing.assert_allclose(middle.centre, (first.centre + last.centre) / 2)
    assert (middle.width, first.fy, middle.fy, last.fy) == pytest.approx((40, 15, 25, 35))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([], "expected a JSON object"),
        ({"frames": []}, '"camera_path" is missing'),
        (with_entry() | {"camera_path": []}, '"camera_path" is []'),
        (with_entry() | {"camera_path": [3]}, "camera_path[0]: expected an object"),
        (with_entry() | {"camera_type": "fisheye"}, '"camera_type" is "fisheye"'),
        (with_entry() | {"camera_type": "equirectangular"}, '"camera_type" is "equirectangular"'),
        (with_entry() | {"render_width": 10**400}, '"render_width" is 1000'),
        (with_entry() | {"render_height": True}, '"render_height" is true'),
        (with_entry() | {"fps": 0}, '"fps" is 0'),
        (with_entry() | {"seconds": -1}, '"seconds" is -1'),
        (with_entry(fov=180), 'camera_path[0]: "fov" is 180'),
        (with_entry(fov=float("nan")), '"fov" is NaN'),
        (with_entry(camera_to_world=AT_Z_5[:15]), "4×4 finite numbers"),
        (with_entry(camera_to_world=[float("inf"), *AT_Z_5[1:]]), "4×4 finite numbers"),
        (with_entry(camera_to_world=np.reshape(AT_Z_5, (4, 4)).T.tolist()), "row by row"),
        (with_entry(camera_to_world=[-1, *AT_Z_5[1:]]), "not mirrored"),
        (with_entry(camera_to_world=[0] * 16), "right angles"),
    ],
)
def test_a_broken_path_is_refused_by_file_and_key(save, document, words):
    with pytest.raises(NsssError, match=r"path\.json") as error:
        read_path(save(document))
    assert words in str(error.value) and len(str(error.value)) < 400


def test_a_cut_off_file_is_refused_with_its_place(tmp_path):
    (tmp_path / "path.json").write_text('{"fps": 24,\n')
    with pytest.raises(NsssError, match=r"not valid JSON .*line 2"):
        read_path(tmp_path / "path.json")


def test_a_crop_box_is_not_dropped_silently(save, caplog):
    read_path(save(with_entry() | {"crop": {"crop_center": [0, 0, 0]}}))
    assert "crop box, which is not applied" in caplog.text


@pytest.mark.parametrize("applied", [None, [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]])
def test_the_viewers_frame_is_undone(save, applied):
    cameras, transform = rigs.ring(5), np.vstack([np.column_stack([rigs.TURN, [1, 2, 3]]), [0, 0, 0, 1]])
    document = path_document(cameras)
    for entry, camera in zip(document["camera_path"], cameras, strict=True):
        normalised = transform @ matrix_of(camera)
        normalised[:3, 3] *= 0.25
        entry["camera_to_world"] = normalised.ravel().tolist()
    recorded = transform @ np.vstack([applied, [0, 0, 0, 1]]) if applied else transform
    record = save({"transform": recorded[:3].tolist(), "scale": 0.25}, "dataparser_transforms.json")
    capture = applied and save({"applied_transform": applied}, "transforms.json")
    frames = denormalised(read_path(save(document)).shot, record, capture).frames()
    for found, expected in zip(poses_of(frames), poses_of(cameras), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("depth", [900, 100_000])
def test_deep_nesting_gets_one_message(tmp_path, depth):
    (file := tmp_path / "path.json").write_text(
        '{"render_width": ' + "[" * depth + "]" * depth + ', "camera_path": [1]}'
    )
    with pytest.raises(NsssError, match="nested too deeply" if depth > 1000 else r"path\.json"):
        read_path(file)
