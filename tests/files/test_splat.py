import struct

import numpy as np
import pytest

from nsss.errors import NsssError
from nsss.model import load
from nsss.parameters import SH_CONSTANT
from tests.files.models import plain_gaussians

pytestmark = pytest.mark.filterwarnings("error")

ROW = struct.pack("<6f8B", 1, 2, 3, 0.5, 2, 0, 0, 51, 255, 102, 192, 64, 128, 224)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.splat"


def test_a_row_means_what_viewers_take_it_for(path):
    path.write_bytes(ROW)
    model = load(path)
    assert model.means.tolist() == [[1, 2, 3]]
    assert model.scales[0] == pytest.approx([0.5, 2, 0])
    assert model.harmonics.ravel() * SH_CONSTANT + 0.5 == pytest.approx([0, 0.2, 1], abs=1e-6)
    assert model.opacities == pytest.approx([0.4])
    assert model.quaternions.tolist() == [[0.5, -0.5, 0, 0.75]]
    assert (model.settings.kernel, model.settings.blur) == ("gaussian", 0.3)


def test_a_model_returns_within_the_rounding_with_its_most_visible_first(path):
    model = plain_gaussians()
    assert "only degree 0" in model.save(path, "splat")[0]
    model, opened = model.subset(np.argsort(-model.opacities * model.scales.prod(axis=1))), load(path)
    assert np.array_equal(opened.means, model.means)
    np.testing.assert_allclose(opened.scales, model.scales, rtol=1e-6)
    np.testing.assert_allclose(opened.opacities, model.opacities, atol=0.5 / 255)
    colours = (model.harmonics[:, :1] * SH_CONSTANT).clip(-0.5, 0.5)
    np.testing.assert_allclose(opened.harmonics * SH_CONSTANT, colours, atol=0.5 / 255)
    lengths = np.linalg.norm(model.quaternions, axis=1, keepdims=True)
    np.testing.assert_allclose(opened.quaternions, model.quaternions / lengths, atol=1 / 128)


def test_a_broken_row_is_left_out_with_a_warning(path, caplog):
    path.write_bytes(ROW + struct.pack("<f", np.nan) + ROW[4:])
    assert len(load(path)) == 1 and "1 of its 2" in caplog.text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has 0 bytes"),
        (ROW + ROW[:5], "has 37 bytes"),
        (b"ply\n" + ROW[4:], "not in the .splat format"),
        (np.random.default_rng(0).bytes(3200), "not in the .splat format"),
    ],
    ids=["empty", "cut", "ply", "noise"],
)
def test_what_is_no_splat_file_is_refused(path, data, message):
    path.write_bytes(data)
    with pytest.raises(NsssError, match=message):
        load(path)
