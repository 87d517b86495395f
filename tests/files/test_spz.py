import gzip
import struct
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from nsss.errors import NsssError
from nsss.files.model_file import read_model_file
from nsss.files.saving import write_model_file
from nsss.limits import MAX_COMPONENTS
from nsss.model import load
from nsss.rendering import render
from tests.files.damage import damaged
from tests.files.models import covariances, plain_gaussians
from tests.scenes import tilted_camera

pytestmark = pytest.mark.filterwarnings("error")

# One Gaussian of degree 1, at (1, −2, 0.5) in the format's own axes, with x, y, z, w = 0.2, −0.4, 0.8, 0.4.
HALVES, FIXED = np.float16([1, -2, 0.5]).tobytes(), bytes.fromhex("001000 00e0ff 000800")
FIRST_THREE = bytes([153, 76, 229])
SMALLEST_THREE = struct.pack("<I", 2 << 30 | 145 << 20 | (512 | 289) << 10 | 289)
HARMONICS = bytes(range(136, 208, 8))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.spz"


def spz_bytes(version, *, count=1, degree=1, flags=0, extensions=b""):
    streams = [
        HALVES if version == 1 else FIXED,
        bytes([51]),
        bytes([0, 128, 255]),
        bytes([0, 160, 176]),
        FIRST_THREE if version < 3 else SMALLEST_THREE,
        *([HARMONICS] if degree else []),
    ]
    header = struct.pack("<4sIIBBB", b"NGSP", version, count, degree, 12, flags)
    if version < 4:
        return gzip.compress(header + b"\0" + b"".join(streams) + extensions, mtime=0)
    packed = list(map(zstandard.compress, streams))
    contents = (struct.pack("<QQ", len(a), len(b)) for a, b in zip(packed, streams, strict=True))
    rest = struct.pack("<BI12x", len(streams), 32 + len(extensions))
    return b"".join([header, rest, extensions, *contents, *packed])


def axes_extension(code):
    return {"flags": 2, "extensions": struct.pack("<IIB", 7, 1, 0) + struct.pack("<III", 0xADBE0003, 4, code)}


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_each_version_opens_in_a_plys_axes(path, version):
    path.write_bytes(spz_bytes(version))
    model = load(path)
    assert model.means.tolist() == [[1, 2, -0.5]]
    assert model.log_scales.tolist() == [[-10, 0, 1]]
    assert model.opacities == pytest.approx([0.2])
    assert model.quaternions[0] == pytest.approx([0.4, 0.2, 0.4, -0.8], abs=0.005)
    assert model.harmonics[0, 0] == pytest.approx([-10 / 3, 0.013, 10 / 3], abs=1e-3)
    assert (16 * model.harmonics[0, 1:]).tolist() == [[-1, -2, -3], [-4, -5, -6], [7, 8, 9]]
    assert (model.settings.kernel, model.settings.blur, model.settings.compensate) == ("gaussian", 0.3, False)


@pytest.mark.parametrize("version", [3, 4])
def test_the_flags_and_stated_axes_are_followed(path, version):
    path.write_bytes(spz_bytes(version, degree=0, flags=1))
    assert load(path).settings.compensate and load(path).sh_degree == 0
    path.write_bytes(spz_bytes(version, **axes_extension(6)))
    assert load(path).means.tolist() == [[1, -2, 0.5]]
    assert (load(path).harmonics[0, 1:] > 0).all()


@pytest.mark.parametrize("degree", range(4))
def test_a_model_returns_within_the_formats_rounding(path, degree):
    model = plain_gaussians(sh_degree=degree)
    model.quaternions[:4] = np.eye(4)  # w = 0 is where version 2 is weakest
    model.save(path, "spz")
    assert gzip.decompress(path.read_bytes())[:13] == struct.pack("<4sIIB", b"NGSP", 2, len(model), degree)
    opened = load(path)
    np.testing.assert_allclose(opened.means, model.means, atol=1e-6)
    np.testing.assert_allclose(opened.log_scales, model.log_scales, atol=1 / 32)
    np.testing.assert_allclose(opened.opacities, model.opacities, atol=0.5 / 255)
    np.testing.assert_allclose(opened.harmonics, model.harmonics, atol=1 / 64)
    turned = covariances(replace(model, quaternions=opened.quaternions))
    assert (np.linalg.norm(turned - covariances(model), axis=(1, 2)) < 0.04 * model.scales.max(1) ** 2).all()


def test_the_stored_axes_show_the_same_scene_turned_over(path):
    model, camera = plain_gaussians(), tilted_camera()
    model.save(path, "spz")
    data = bytearray(gzip.decompress(path.read_bytes()))
    data[14] = 2
    path.write_bytes(gzip.compress(data + axes_extension(6)["extensions"]))  # so that it opens as stored
    turned = replace(camera, rotation=camera.rotation * [1, -1, -1])
    assert np.abs(render(load(path), turned, "cpu") - render(model, camera, "cpu")).mean() < 0.008


@pytest.mark.parametrize(
    ("size", "shift", "words"),
    [
        (1, 0, ""),
        (100, 0, ""),
        (1e-5, 0, "scaled by 1000"),
        (1e6, 0, "scaled by 0.0001"),
        (1, 5e4, "recentred"),
    ],
)
def test_a_scene_of_any_size_and_place_is_kept(path, size, shift, words):
    model = plain_gaussians()
    model = replace(model, means=model.means * size + shift, log_scales=model.log_scales + np.log(size))
    saved, opened = write_model_file(path, model, model.settings, model.origin, "spz"), load(path)
    assert len(saved.losses) == 1 + bool(words) and words in saved.losses[-1]
    np.testing.assert_allclose(
        opened.means / saved.scale - saved.shift, model.means, rtol=0, atol=1e-5 * size
    )
    np.testing.assert_allclose(opened.scales / saved.scale, model.scales, rtol=0.04)


def test_a_stray_is_left_out_and_does_not_coarsen_the_rest(path):
    model = plain_gaussians(2000)
    model.means[0] = 1e9
    assert "the 1 farthest" in model.save(path, "spz")[-1]
    np.testing.assert_allclose(load(path).means, model.means[1:], atol=model.scales.min() / 8)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no SPZ file"),
        (b"ply\n" * 20, "no SPZ file"),
        (spz_bytes(5), "version 5"),
        (spz_bytes(3, degree=4), "degree 4"),
        (spz_bytes(4, **axes_extension(9)), "SPZ_ADOBE_coordinate_system 9"),
        (spz_bytes(3, count=MAX_COMPONENTS + 1), "the limit is"),
        (spz_bytes(4, count=MAX_COMPONENTS), "far too small"),
        (spz_bytes(3, count=2), "cut short"),
        (spz_bytes(4, count=2), "cut short"),
        (spz_bytes(3, count=0), "more data"),
        (spz_bytes(4, count=0), "more data"),
        (spz_bytes(3)[:-6], "cut short"),
        (spz_bytes(4)[:-6], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_opened_is_refused_by_name(path, data, message):
    path.write_bytes(data)
    with pytest.raises(NsssError, match=rf"scene\.spz.*{message}"):
        read_model_file(path)


@pytest.mark.parametrize("version", [1, 3, 4])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(data=st.data())
def test_a_damaged_file_opens_finite_or_is_refused(tmp_path_factory, version, data):
    path, whole = tmp_path_factory.getbasetemp() / "damaged.spz", spz_bytes(version, **axes_extension(4))
    if version < 4:
        path.write_bytes(gzip.compress(data.draw(damaged(gzip.decompress(whole)))))
    else:
        path.write_bytes(data.draw(damaged(whole)))
    with suppress(NsssError):
        assert all(np.isfinite(array).all() for array in load(path).arrays().values())
