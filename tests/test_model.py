from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

from nsss.errors import NsssError
from nsss.files.model_file import read_model_file
from nsss.files.ply import read_ply, write_ply
from nsss.limits import MAX_COMPONENTS
from nsss.model import Mixture, load
from nsss.parameters import RenderSettings
from nsss.rendering import Gradient
from tests.files.damage import damaged
from tests.files.models import UNUSUAL_SETTINGS, UTM, counting_mixture, shapes
from tests.scenes import random_model, tilted_camera

pytestmark = pytest.mark.filterwarnings("error")

VERSION_1 = Path(__file__).parent / "files" / "version_1.ply"
GAUSSIAN_ROW = {
    **{"x": 1, "y": 2, "z": 3, "f_dc_0": 0.1, "f_dc_1": 0.2, "f_dc_2": 0.3, "opacity": 0.5},
    **{"scale_0": -1, "scale_1": -2, "scale_2": -3, "rot_0": 4, "rot_1": 5, "rot_2": 6, "rot_3": 7},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.ply"


def write_foreign(path, dtype="f4", without=(), **changes):
    """Another program's file, with its columns in an order of its own."""
    columns = {
        name: values for name, values in sorted((GAUSSIAN_ROW | changes).items()) if name not in without
    }
    values = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
    write_ply(path, np.rec.fromarrays(values, dtype=[(name, dtype) for name in columns]))
    return path


def assert_identical(found, expected):
    for name, array in found.arrays().items():
        assert array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable
        assert array.shape == expected.arrays()[name].shape
        assert array.tobytes() == expected.arrays()[name].tobytes(), name
    assert found.settings == expected.settings
    assert found.origin.dtype == np.float64
    assert found.origin.tolist() == expected.origin.tolist()


FLOAT32 = st.floats(width=32, allow_nan=False, allow_infinity=False)
FLOAT64 = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def mixtures(draw):
    sizes = shapes(draw(st.integers(0, 4)), draw(st.integers(0, 3)))
    drawn = RenderSettings(
        kernel=draw(st.sampled_from(["student", "gaussian"])),
        cutoff=draw(st.sampled_from(["exact", "t-critical"])),
        blur=abs(draw(FLOAT64)),
        compensate=draw(st.booleans()),
        near=abs(draw(FLOAT64)),
        background=draw(st.tuples(*[st.floats(0, 1)] * 3)),
    )
    components = [draw(arrays(np.float32, shape, elements=FLOAT32)) for shape in sizes]
    return Mixture(*components, drawn, draw(arrays(np.float64, 3, elements=FLOAT64)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(mixtures())
def test_any_model_returns_bit_for_bit_and_every_layout_stays_finite(tmp_path_factory, model):
    path = tmp_path_factory.getbasetemp() / "round_trip.ply"
    for layout in ("3dgs", "sss", "nsss"):
        losses = model.save(path, layout)
        assert np.isfinite(read_ply(path).vertices.view(np.float32)).all()
        file = read_model_file(path)
        assert (file.layout, file.warnings) == (layout, ())
        assert np.array_equal(file.parameters.harmonics, model.harmonics)
    assert losses == []
    assert_identical(load(path), model)


def test_a_version_1_file_opens_whole():
    assert_identical(load(VERSION_1), replace(counting_mixture(), settings=UNUSUAL_SETTINGS, origin=UTM))


def test_every_setting_has_a_comment(path):
    counting_mixture().save(path)
    keys = {comment.split()[1] for comment in read_ply(path).comments}
    assert keys == {"format", "origin", *asdict(RenderSettings())}


@pytest.mark.parametrize(
    "setting",
    [
        *({"kernel": "laplace"}, {"cutoff": "3 sigma"}, {"compensate": "false"}, {"blur": -0.1}),
        *({"near": np.nan}, {"near": "0.2"}, {"background": "red"}, {"background": 1}),
        *({"background": (1, 1)}, {"background": (0, 0, np.inf)}),
    ],
    ids=str,
)
def test_an_impossible_setting_is_refused(setting):
    with pytest.raises(NsssError, match=f"setting {next(iter(setting))} is"):
        RenderSettings(**setting)


def test_a_run_folder_opens_its_model(tmp_path):
    with pytest.raises(NsssError, match=r"holds no model\.ply"):
        load(tmp_path)
    with pytest.raises(NsssError, match="absent does not exist"):
        load(tmp_path / "absent")
    counting_mixture().save(tmp_path / "model.ply")
    assert_identical(load(str(tmp_path)), counting_mixture())


def test_arrays_on_a_device_are_fetched(path):
    class OnDevice:
        def __init__(self, array):
            self.get, self.shape = array.copy, array.shape

    model = counting_mixture()
    Mixture(*map(OnDevice, model.arrays().values())).save(path)
    assert_identical(load(path), model)


def test_gaussian_viewers_see_the_splats_and_not_the_scoops(path):
    raw_opacities = np.float32([0.7, -0.7, 0.0, 30.0])
    model = replace(
        counting_mixture(), raw_opacities=raw_opacities, settings=RenderSettings(kernel="gaussian")
    )
    model.save(path)
    vertices = read_ply(path).vertices
    np.testing.assert_allclose(expit(vertices["opacity"]), [np.tanh(0.7), 0, 0, 1], atol=1e-7)
    assert np.array_equal(vertices["scale_1"], model.log_scales[:, 1])
    assert np.array_equal(vertices["rot_0"], model.quaternions[:, 0])


def test_a_heavy_tail_reads_as_the_gaussian_of_least_squared_error(path):
    nus = np.float32([1, 3, 30, 10_000])
    replace(counting_mixture(), raw_opacities=np.ones(4, np.float32), log_nus=np.log(nus)).save(path)
    m = np.linspace(0, 60, 60_001)[:, None]  # equal steps of m are rings of equal area
    best, *_ = np.linalg.lstsq(np.exp(-m / 2), np.tanh(1) * (1 + m / nus) ** (-(nus + 2) / 2))
    np.testing.assert_allclose(expit(read_ply(path).vertices["opacity"]), best[0], atol=0.02)


def test_the_authors_layout_has_their_columns(path):
    model = replace(counting_mixture(sh_degree=3), log_nus=np.float32([-1, np.log(5), 9.2103405, 20]))
    assert model.save(path, "sss") == []
    vertices = read_ply(path).vertices
    assert " ".join(vertices.dtype.names) == (
        f"x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 {' '.join(f'f_rest_{i}' for i in range(45))} "
        "opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3 degree negative"
    )
    assert np.array_equal(vertices["opacity"], model.raw_opacities)
    assert np.array_equal(vertices["f_rest_16"], model.harmonics[:, 2, 1])
    np.testing.assert_allclose(vertices["degree"], [1, 5, 10_000, 10_000], rtol=1e-6)
    assert vertices["negative"].tolist() == [1] * 4


def test_a_gaussian_model_is_converted_for_the_authors_layout(path):
    (loss,) = replace(counting_mixture(), settings=RenderSettings(kernel="gaussian")).save(path, "sss")
    assert "kernel = gaussian" in loss
    assert read_ply(path).vertices["degree"].tolist() == [10_000] * 4


def test_the_3dgs_layout_reports_tails_and_scoops(path):
    model = replace(counting_mixture(), raw_opacities=np.float32([1, -1, -2, 1]))
    kernel, blur, scoops = model.save(path, "3dgs")
    assert "kernel = student" in kernel and "blur = 0.0" in blur and "2 scoops" in scoops


def test_an_authors_file_opens_through_tanh(path):
    write_foreign(path, opacity=[0.5, -2, 0.5, 0.5], degree=[-3, 7, 1e6, 2], negative=[1, 1, -1, 0.5])
    model = load(path)
    assert model.settings == RenderSettings("student", "exact", blur=0, compensate=False, near=0.2)
    np.testing.assert_allclose(model.opacities, np.tanh([0.5, -2, 0.5, 0.5]) * [1, 1, -1, 0.5], rtol=1e-6)
    np.testing.assert_allclose(model.nus, [1, 7, 10_000, 2], rtol=1e-6)


@pytest.mark.parametrize("sh_degree", range(4))
def test_a_3dgs_file_opens_as_gaussians(path, sh_degree):
    logits = [-np.inf, -12, -1, 0, 3, 12, 400, np.inf]
    per_channel = (sh_degree + 1) ** 2 - 1
    model = load(write_foreign(path, opacity=logits, **{f"f_rest_{i}": i for i in range(3 * per_channel)}))
    assert model.settings == RenderSettings("gaussian", "exact", blur=0.3, compensate=False, near=0.2)
    np.testing.assert_allclose(model.opacities, expit(logits), rtol=3e-7, atol=1e-15)
    assert model.means[0].tolist() == [1, 2, 3]
    assert model.log_scales[0].tolist() == [-1, -2, -3]
    assert model.quaternions[0].tolist() == [4, 5, 6, 7]
    assert np.array_equal(model.harmonics[0, 0], np.float32([0.1, 0.2, 0.3]))
    assert model.harmonics[0, 1:].T.ravel().tolist() == list(range(3 * per_channel))


def test_large_float64_positions_keep_their_precision(path):
    positions = UTM + np.array([[0, 0, 0], [1.001, -2.002, 0.003]])
    model = load(write_foreign(path, "f8", **dict(zip("xyz", positions.T, strict=True))))
    np.testing.assert_allclose(model.origin + model.means, positions, rtol=0, atol=1e-6)


def test_a_strangers_broken_components_are_left_out_with_a_warning(path, caplog):
    model = load(write_foreign(path, x=[1, np.nan, 3, 4], scale_0=[0, 0, np.inf, -np.inf]))
    assert model.means[:, 0].tolist() == [1, 4]
    assert 0 < model.scales[1, 0] < 1e-15
    assert "2 of its 4 components" in caplog.text


def test_unknown_columns_are_warned_of(path):
    (warning,) = read_model_file(write_foreign(path, filter_3D=0.1)).warnings
    assert "filter_3D" in warning


def test_a_file_stripped_of_its_comments_opens_with_a_warning(path):
    write_ply(path, read_ply(VERSION_1).vertices)
    assert "lost its header comments" in read_model_file(path).warnings[0]
    assert_identical(load(path), counting_mixture())


def test_a_file_stripped_of_its_own_columns_is_gaussian_and_stays_in_place(path):
    ply = read_ply(VERSION_1)
    write_ply(path, ply.vertices[list(ply.vertices.dtype.names[:-2])], ply.comments)
    model = load(path)
    assert (model.settings.kernel, model.settings.blur) == ("gaussian", 0.3)
    assert np.array_equal(model.origin, UTM)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": list(GAUSSIAN_ROW)[3:], "red": 1}, "plain point cloud"),
        ({"without": list(GAUSSIAN_ROW), "packed_position": 1}, "compressed PLY"),
        ({"without": ["scale_2"]}, "2DGS"),
        ({"without": ["rot_3"]}, "lacks.*rot_3"),
        ({"degree": 3}, "lacks.*negative"),
        ({f"f_rest_{i}": 0 for i in range(72)}, "72 f_rest columns"),
        ({f"f_rest_{i + 1}": 0 for i in range(9)}, "lacks.*f_rest_0"),
        ({"dtype": "i2"}, "quantised"),
        ({"x": np.nan}, "NaN or infinite values in 1 of its 1"),
    ],
)
def test_other_kinds_of_ply_are_refused_by_name(path, options, message):
    with pytest.raises(NsssError, match=rf"scene\.ply.*{message}"):
        load(write_foreign(path, **options))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.SOG", "SOG"),
        ("meta.json", "unbundled SOG"),
        ("a.ksplat", ".ksplat"),
        ("a.glb", "glTF"),
        ("a.npz", "checkpoint"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, message):
    with pytest.raises(NsssError, match=f"name of .*{message}"):
        counting_mixture().save(tmp_path / name)
    (tmp_path / name).write_bytes(bytes(64))
    with pytest.raises(NsssError, match=f"is an? {message}"):
        load(tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"format 1", b"format 3", "format version 3.*Upgrade"),
        (b"format 1", b"format x", "format is 'x'"),
        (b"comment nsss format 1\n", b"", '"nsss format" is missing'),
        (b"nsss near", b"nsss neat", '"nsss near" is missing'),
        (b"blur 0.1", b"blur nan", "blur is 'nan'"),
        (b"blur 0.1", b"blur -0.1", "blur is '-0.1'"),
        (b"kernel student", b"kernel beta", "a kernel family that this program has defined"),
        (b"nsss origin", b"nsss origin 0", "three finite numbers"),
        (b"vertex 4", b"vertex %d" % (MAX_COMPONENTS + 1), f"limit is {MAX_COMPONENTS:,}"),
        (np.float32(counting_mixture().log_nus[0]).tobytes(), np.float32(np.nan).tobytes(), "NaN"),
    ],
)
def test_damage_to_an_own_file_is_named(path, old, new, message):
    path.write_bytes(VERSION_1.read_bytes().replace(old, new))
    with pytest.raises(NsssError, match=rf"scene\.ply.*{message}"):
        load(path)


@pytest.mark.parametrize(
    "changes",
    [
        *({name: array * np.nan} for name, array in counting_mixture().arrays().items()),
        {"means": np.full((4, 3), 1e300)},
        {"origin": np.full(3, np.inf)},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_non_finite_values_never_reach_a_file(path, changes):
    path.write_bytes(b"old")
    with pytest.raises(NsssError, match=r"scene\.ply was not written"):
        replace(counting_mixture(), **changes).save(path)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(("name", "format"), [("a.spz", "nsss"), ("a.splat", "spz"), ("a", "splat")])
def test_a_name_must_not_promise_another_format(tmp_path, name, format):
    with pytest.raises(NsssError, match="End it in"):
        counting_mixture().save(tmp_path / name, format)


def test_an_unknown_format_is_refused(path):
    with pytest.raises(NsssError, match="Choose nsss, sss, 3dgs"):
        counting_mixture().save(path, "obj")


@pytest.mark.parametrize("layout", ["nsss", "sss", "3dgs"])
@settings(max_examples=100, derandomize=True, deadline=None)
@given(data=st.data())
def test_a_damaged_model_opens_finite_or_is_refused(tmp_path_factory, layout, data):
    path = tmp_path_factory.getbasetemp() / "damaged.ply"
    counting_mixture().save(path, layout)
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    with suppress(NsssError):
        model = load(path)
        assert all(np.isfinite(array).all() for array in (*model.arrays().values(), model.origin))


@pytest.mark.parametrize(
    ("name", "shape"), [("harmonics", (5, 3, 16)), ("quaternions", (5, 3)), ("log_nus", (4,))]
)
def test_an_array_of_the_wrong_shape_is_refused(name, shape):
    with pytest.raises(ValueError, match=f"{name} has the shape"):
        replace(random_model(tilted_camera(), 5), **{name: np.zeros(shape)})


@pytest.mark.parametrize("name", ["scales", "opacities", "nus"])
def test_only_a_model_has_the_values_that_its_parameters_stand_for(name):
    gradient = Gradient(**counting_mixture().arrays(), camera=None)
    assert hasattr(counting_mixture(), name) and not hasattr(gradient, name)
