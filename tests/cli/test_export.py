import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from nsss.cli.main import main
from nsss.errors import NsssError
from nsss.export.exporting import export_model
from nsss.files.model_file import read_model_file
from nsss.model import load
from nsss.sample import write_sample
from tests.cli.commands import refusal, succeed
from tests.files.models import UNUSUAL_SETTINGS, UTM, counting_mixture, plain_gaussians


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


@pytest.mark.parametrize("layout", ["sss", "nsss"])
def test_someones_model_is_never_replaced_unasked(run, layout):
    plain_gaussians().save(run / "theirs.ply", layout)
    before = (run / "theirs.ply").read_bytes()
    assert "--overwrite" in export(run, run / "theirs.ply").stderr
    assert (run / "theirs.ply").read_bytes() == before


def test_a_file_that_appears_during_the_fit_is_kept(run):
    with pytest.raises(NsssError, match="exists"):
        path = run / "theirs.ply"
        export_model(
            plain_gaussians(), path, steps=1, overwrite=False, on_step=lambda _: path.write_text("!")
        )
    assert path.read_text() == "!"


def test_a_compressed_ply_is_not_promised(run):
    assert "compressed PLY" in refusal("export", run, "-o", run / "x.compressed.ply")


def test_a_spzs_axes_can_be_chosen_on_either_side(run):
    plain_gaussians().save(run / "a.ply", "3dgs")
    succeed("export", run / "a.ply", "-o", run / "b.spz", "--spz-axes", "rdf", "--no-score")
    succeed("export", run / "b.spz", "-o", run / "c.spz", "--spz-axes", "rdf", "--no-score")
    succeed("export", run / "c.spz", "-o", run / "d.spz", "--output-spz-axes", "rdf", "--no-score")
    for name, signs in {"b": (1, -1, -1), "c": 1, "d": (1, -1, -1)}.items():
        np.testing.assert_allclose(
            load(run / f"{name}.spz").means, plain_gaussians().means * signs, atol=1e-4
        )
    assert "no .spz file" in refusal("export", run / "a.ply", "-o", run / "e.ply", "--spz-axes", "rdf")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_sample(root / "data", views=9, size=(32, 24))
    succeed("fit", root / "data", "-o", root / "run", "--steps", 100, "--components", 400, "--device", "cpu")
    return root


@pytest.mark.parametrize("name", ["a.ply", "a.SPZ", "a.splat"])
def test_the_printed_scores_are_evals_and_the_file_opens_everywhere(trained, tmp_path, name):
    path, data = tmp_path / name, ("--data", trained / "data")
    result = succeed("export", trained / "run", "-o", path, "--steps", 60)
    before, after = (
        json.loads(succeed("eval", model, *data, "--json").stdout)["psnr"]
        for model in (trained / "run", path)
    )
    assert f"held-out photos: {before:.2f} dB before, {after:.2f} after" in result.stdout
    assert "cannot hold tails" in result.stderr and "7 training photos, in 60 steps" in result.stderr
    report = json.loads(succeed("inspect", path, "--json").stdout)
    assert (report["layout"], report["components"]) == (path.suffix[1:].lower().replace("ply", "3dgs"), 400)


def test_a_run_whose_capture_is_gone_is_fitted_to_its_own_renders(trained, tmp_path):
    run = Path(shutil.copytree(trained / "run", tmp_path / "run"))
    config = run / "config.toml"
    config.write_text(re.sub(r"(?m)^data = .*$", 'data = "gone"', config.read_text()))
    result = succeed("export", run, "-o", tmp_path / "a.ply", "--steps", 2)
    assert "which is gone" in result.stderr and "own renders" in result.stdout
    assert "absent" in refusal("export", run, "-o", tmp_path / "b.ply", "--data", tmp_path / "absent")


@pytest.mark.parametrize(
    ("photo", "options"),
    [("000", ["--steps", 2]), ("000", ["--steps", 0]), ("001", ["--format", "nsss"])],
)
def test_a_damaged_photo_that_only_the_score_needs_is_a_warning(trained, tmp_path, photo, options):
    data = Path(shutil.copytree(trained / "data", tmp_path / "data"))
    file = data / f"images/{photo}.png"
    file.write_bytes(file.read_bytes()[:200])
    result = succeed("export", trained / "run", "-o", tmp_path / "a.ply", "--data", data, *options)
    assert "not scored" in result.stderr and file.name in result.stderr and "PSNR" not in result.stdout
    assert f"Wrote {len(load(tmp_path / 'a.ply'))} components" in result.stdout


def test_a_gaussian_file_is_replaced_only_when_asked(run):
    line = "export", run, "-o", run / "theirs.ply", "--steps", 0
    plain_gaussians().save(run / "theirs.ply", "3dgs")
    assert "--overwrite" in refusal(*line)
    assert len(load(run / "theirs.ply")) == 60
    succeed(*line, "--overwrite")
    assert len(load(run / "theirs.ply")) == np.count_nonzero(counting_mixture().opacities > 0)
    assert "being exported" in refusal("export", run, "-o", run / "model.ply", "--overwrite")


def test_an_impossible_place_is_refused(run):
    assert "not a folder that you can write to" in refusal("export", run, "-o", run / "model.ply" / "a.ply")


def test_a_crop_is_six_numbers(run):
    line = "export", run, "-o", run / "a.ply", "--format", "nsss", "--crop"
    assert "six numbers" in refusal(*line, "big")
    succeed(*line, "-9,-9,-inf,-4.8,9,inf")
    assert np.array_equal(load(run / "a.ply").means, counting_mixture().means[:2])


def test_a_corrected_run_is_fitted_from_its_own_poses_and_exposures(trained, tmp_path):
    run, options = tmp_path / "run", ("--steps", 100, "--components", 400, "--holdout", 0, "--device", "cpu")
    succeed("fit", trained / "data", "-o", run, *options, "--exposure", "--refine-poses")
    line = "export", run, "-o", tmp_path / "a.ply", "--steps", 2, "--upright", "--overwrite"
    words = f"training photos: {json.loads((run / 'metrics.json').read_bytes())['psnr']:.2f} dB before"
    assert words in succeed(*line).stdout
    (run / "corrections.json").unlink()
    assert words not in succeed(*line).stdout
