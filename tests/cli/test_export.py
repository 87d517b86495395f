from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from nsss.cli.main import main
from nsss.files.model_file import read_model_file
from tests.files.models import UNUSUAL_SETTINGS, UTM, counting_mixture


@pytest.fixture
def run(tmp_path):
    counting_mixture().save(tmp_path / "model.ply")
    return tmp_path


def export(model, output):
    return CliRunner().invoke(main, ["export", str(model), "-o", str(output), "--format", "sss"])


def test_a_run_is_exported_in_the_authors_layout(run):
    result = export(run, run / "new folder" / "scene.ply")
    assert (result.exit_code, result.stderr) == (0, "")
    file, model = read_model_file(run / "new folder" / "scene.ply"), counting_mixture()
    assert file.layout == "sss"
    for name, array in file.parameters.arrays().items():
        np.testing.assert_allclose(array, model.arrays()[name], rtol=1e-6)


def test_each_lost_setting_and_the_shift_are_reported(run):
    replace(counting_mixture(), settings=UNUSUAL_SETTINGS, origin=UTM).save(run / "model.ply")
    result = export(run, run / "scene.ply")
    assert result.exit_code == 0
    lost = [
        "cutoff = t-critical",
        "blur = 0.1",
        "compensate = true",
        "near = 0.33",
        "background = 1.0 0.5 0.25",
    ]
    for line, words in zip(
        result.stderr.splitlines(), [*lost, "-612345.678 -3345678.901 -287.5"], strict=True
    ):
        assert words in line
    assert np.array_equal(read_model_file(run / "scene.ply").parameters.means, counting_mixture().means)


@pytest.mark.parametrize("model", [".", "model.ply"])
@pytest.mark.parametrize("output", ["model.ply", "absent/../model.ply"])
def test_the_input_is_never_overwritten(run, model, output):
    before = (run / "model.ply").read_bytes()
    result = export(run / model, run / output)
    assert result.exit_code == 1
    assert "is the model being exported" in result.stderr
    assert (run / "model.ply").read_bytes() == before


def test_a_missing_model_gives_one_message_and_no_file(tmp_path):
    result = export(tmp_path / "absent", tmp_path / "out" / "scene.ply")
    assert result.exit_code == 1
    assert "absent does not exist" in result.stderr
    assert not any(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(run):
    counting_mixture().save(run / "other.ply")
    (run / "points.ply").write_text("a user's own file")
    for name in ("other.ply", "points.ply"):
        before = (run / name).read_bytes()
        assert "is no earlier export" in export(run, run / name).stderr
        assert (run / name).read_bytes() == before
    assert [export(run, run / "scene.ply").exit_code for _ in range(2)] == [0, 0]
