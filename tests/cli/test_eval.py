import json
import shutil
from pathlib import Path

import pytest

from tests.cli.commands import QUICK, refusal, succeed
from tests.train.runs import write_floor


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("fit", write_floor(Path("data")), "-o", "run", *QUICK, "--max-size", 24, "--holdout", 2)


def report(*arguments):
    return json.loads(succeed("eval", *arguments, "--json").stdout, parse_constant=pytest.fail)


def names(*arguments):
    return [view["name"] for view in report(*arguments)["views"]]


@pytest.mark.parametrize("model", ["run", "run/model.ply"])
def test_a_run_remembers_its_capture_size_and_split(model):
    found, metrics = report(model, "--device", "cpu"), json.loads(Path("run/metrics.json").read_text())
    assert found.items() <= metrics.items()
    assert metrics.keys() - found.keys() >= {"steps", "train_seconds", "device"}
    assert f"PSNR {found['psnr']:.2f} dB" in succeed("eval", model).stdout


def test_the_split_and_the_size_can_be_chosen():
    assert names("run") == ["a.png", "c.png"]
    assert names("run", "--split", "train") == ["b.png"]
    assert names("run", "--split", "all") == ["a.png", "b.png", "c.png"]
    assert report("run", "--max-size", 24) == report("run") != report("run", "--max-size", 0)


def test_a_model_scored_on_its_own_renders_gives_valid_json():
    succeed("render", "run", "-o", "copy/images", "--split", "all", "--max-size", 0)
    shutil.copytree("data/sparse", "copy/sparse")
    found = report("run", "--data", "copy", "--max-size", 0)
    assert found["psnr"] == 100 and found["ssim"] == pytest.approx(1, abs=1e-5)


def test_a_moved_capture_or_a_lone_model_needs_data():
    expected = report("run")
    Path("data").rename("moved")
    assert "--data" in refusal("eval", "run")
    assert report("run", "--data", "moved") == expected
    shutil.copy("run/model.ply", ".")
    Path("config.toml").write_text('title = "another program\'s"')
    assert "--data" in refusal("eval", "model.ply")
    assert names("model.ply", "--data", "moved") == ["a.png", "c.png"]


def test_without_held_out_views_it_says_that_it_scores_the_training_ones():
    succeed("fit", "data", "-o", "all", *QUICK, "--holdout", 0)
    assert "3 training views" in succeed("eval", "all").stdout
    assert "--split train" in refusal("eval", "all", "--split", "test")


def test_an_unfinished_run_is_pointed_out():
    assert "not finished" not in succeed("eval", "run").stderr
    Path("run/metrics.json").unlink()
    assert "not finished" in succeed("eval", "run").stderr


def test_lpips_is_added_on_request_and_names_its_range():
    plain, found = report("run"), report("run", "--lpips")
    assert found.keys() - plain.keys() == {"lpips", "lpips_range"}
    assert plain["views"][0].keys() == {"name", "psnr", "ssim"}
    assert (found["psnr"], found["lpips_range"]) == (plain["psnr"], [-1, 1])
    first, second = (view["lpips"] for view in found["views"])
    assert 0 < first != second and found["lpips"] == pytest.approx((first + second) / 2)
    line = succeed("eval", "run", "--lpips-range", "paper").stdout
    assert "(VGG, input in [0, 1])" in line and f"LPIPS {found['lpips']:.4f}" not in line


def test_lpips_refuses_tiny_pictures_a_wrong_folder_and_a_missing_extra(monkeypatch):
    assert "a.png: is scored at 20×15" in refusal("eval", "run", "--lpips", "--max-size", 20)
    assert "nowhere" in refusal("eval", "run", "--lpips-weights", "nowhere")
    monkeypatch.setattr("nsss.extras.find_spec", lambda _: None)
    assert '".[lpips]"' in refusal("eval", "run", "--lpips")
