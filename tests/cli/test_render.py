import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nsss
from tests.capture import scenes
from tests.cli.commands import QUICK, refusal, succeed
from tests.train.runs import contents, write_floor


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("fit", write_floor(Path("data")), "-o", "run", *QUICK, "--max-size", 24)


def test_it_draws_the_held_out_views_at_the_runs_size():
    succeed("render", "run", "-o", "out", "--device", "cpu")
    expected = nsss.render(nsss.load("run"), nsss.read_capture("data", max_size=24).test[0].camera)
    assert set(contents(Path("out"))) == {"a.png"}
    np.testing.assert_array_equal(Image.open("out/a.png"), np.rint(expected.clip(0, 1) * 255))


def test_pictures_keep_their_photos_relative_names():
    scenes.write_colmap(Path("rig"), ["left/0.jpg", "right/0.jpg", "é (1).png"])
    succeed("render", "run", "-o", "out", "--data", "rig", "--split", "all")
    assert set(map(Path, contents(Path("out")))) == set(map(Path, ["left/0.png", "right/0.png", "é (1).png"]))


def test_its_own_pictures_are_replaced():
    succeed("render", "run", "-o", "out")
    succeed("render", "run", "-o", "out", "--max-size", 0)
    assert Image.open("out/a.png").size == (48, 36)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("data/images", "inside the capture"),
        ("data/renders", "inside the capture"),
        ("backup", "no render by nsss"),
        ("run/log.csv", "names a file"),
        ("picture.png", "names a file"),
        ("run/log.csv/out", "Check the path"),
    ],
)
def test_photos_and_other_files_are_never_replaced(tmp_path, output, words):
    shutil.copytree("data/images", "backup")
    before = contents(tmp_path)
    assert words in refusal("render", "run", "-o", output, "--split", "all")
    assert contents(tmp_path) == before
