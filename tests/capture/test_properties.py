"""Seeded: what is written is read back, and any damage ends in a sound capture or a clear error."""

import json
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nsss.capture import read_capture
from nsss.capture.formats import colmap_binary, colmap_text
from nsss.capture.lens import same_shape
from nsss.capture.naming import output_names
from nsss.errors import NsssError
from tests.capture import scenes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
quick = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

words = st.text("abAB019 .-_#()[]'éß日", min_size=1, max_size=8).map(lambda word: f"x{word}x")
names = st.lists(st.lists(words, min_size=1, max_size=3).map("/".join), min_size=1, max_size=4)
coordinates = st.lists(st.floats(-1e12, 1e12), min_size=9, max_size=9)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a./\\\0", max_size=4),
    lambda inner: st.lists(inner, max_size=6),
    max_leaves=6,
)
JSON_KEYS = [
    *scenes.lens_keys(),
    *["camera_angle_x", "camera_angle_y", "x_fov", "k1", "k4", "p1", "distortion_params", "is_fisheye"],
    *["camera_model", "file_path", "mask_path", "ply_file_path", "transform_matrix", "test_filenames"],
]


def assert_sound_or_refused(root):
    try:
        capture = read_capture(root)
        photos = [view.photo() for view in capture.views]
    except NsssError as error:
        assert str(root) in str(error) and str(error).isprintable()
        return
    assert capture.train and np.isfinite(capture.points).all()
    assert capture.points.shape == capture.colours.shape
    for view, photo in zip(capture.views, photos, strict=True):
        camera = view.camera
        assert photo.texels.shape == (camera.height, camera.width, 4)
        assert np.isfinite([camera.fx, camera.fy, camera.cx, camera.cy, *camera.centre]).all()
        assert min(camera.fx, camera.fy) > 0
        np.testing.assert_allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=1e-9)


@pytest.mark.parametrize(
    ("write", "reader", "suffix"),
    [(scenes.write_text_model, colmap_text, "txt"), (scenes.write_binary_model, colmap_binary, "bin")],
)
@quick
@given(names=names, coordinates=coordinates)
def test_a_model_is_read_back(tmp_path, write, reader, suffix, names, coordinates):
    points = np.reshape(coordinates, (3, 3))
    write(tmp_path, names, points=points)
    shots, _ = reader.read_poses(
        tmp_path / f"images.{suffix}", reader.read_lenses(tmp_path / f"cameras.{suffix}")
    )
    assert [shot.name for shot in reversed(shots)] == names
    for index, shot in enumerate(reversed(shots)):
        np.testing.assert_allclose(shot.rotation, scenes.posed(index).rotation, atol=1e-12)
    np.testing.assert_array_equal(reader.read_cloud(tmp_path / f"points3D.{suffix}").points, points)


@pytest.fixture(scope="module", params=[scenes.write_text_model, scenes.write_binary_model])
def model(request, tmp_path_factory):
    return scenes.write_colmap(tmp_path_factory.mktemp("capture"), write_model=request.param)


@settings(quick, max_examples=100)
@given(data=st.data())
def test_a_damaged_model(model, data):
    path = data.draw(st.sampled_from(sorted(model.iterdir())))
    whole = path.read_bytes()
    start = data.draw(st.integers(0, len(whole)))
    new = data.draw(
        st.binary(max_size=8) | st.sampled_from([b"\n", b" ", b"#", b"nan", b"e999", b"\xff" * 8])
    )
    removed = data.draw(st.sampled_from([0, len(new), len(whole)]))
    path.write_bytes(whole[:start] + new + whole[start + removed :])
    try:
        assert_sound_or_refused(model.parents[1])
    finally:
        path.write_bytes(whole)


@settings(quick, max_examples=100)
@given(changes=st.dictionaries(st.sampled_from(JSON_KEYS), json_values, max_size=2), in_frame=st.booleans())
def test_any_values_in_json(tmp_path, changes, in_frame):
    scenes.write_photos(tmp_path, ["a.png"])
    document = {**scenes.lens_keys(), "frames": [scenes.frame(0, "a.png")]}
    (document["frames"][0] if in_frame else document).update(changes)
    (tmp_path / "transforms.json").write_text(json.dumps(document))
    assert_sound_or_refused(tmp_path)


@quick
@given(width=st.integers(100, 9000), height=st.integers(100, 9000), factor=st.floats(1, 16), data=st.data())
def test_any_rounding_of_a_shrunk_size_fits(width, height, factor, data):
    size = tuple(int(data.draw(st.sampled_from([np.floor, np.ceil]))(s / factor)) for s in (width, height))
    assert same_shape(size, (width, height)) and same_shape((width, height), size)


@quick
@given(
    st.lists(st.lists(st.sampled_from(["a", "A", "..", "/", ".png", ".jpg", "C:", "\\", "_1"])).map("".join))
)
def testoutput_names_are_safe_and_distinct(names):
    outputs = output_names(names)
    assert len({output.lower() for output in outputs}) == len(names)
    for output in outputs:
        assert output.endswith(".png")
        for path in (PurePosixPath(output), PureWindowsPath(output)):
            assert not path.anchor and ".." not in path.parts
