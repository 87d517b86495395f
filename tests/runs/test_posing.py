"""A run from bare photos, with a ready-made capture in place of the poses that would be found."""

import signal
from pathlib import Path

import numpy as np
import pytest

from nsss.poses.finding import Placement
from tests.capture import scenes
from tests.cli.commands import QUICK, invoke, refusal, succeed
from tests.train.runs import RUN_FILES, contents, write_floor

FIT = "fit", "photos", "-o", "run", *QUICK


@pytest.fixture(autouse=True)
def posings(tmp_path, monkeypatch):
    def write_capture(source, folder, *_):
        made.append(write_floor(folder))
        (folder / f"number {len(made)}").touch()
        return Placement(tuple(scenes.NAMES), (), ())

    made = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nsss.runs.posing.write_capture", write_capture)
    scenes.write_photos(Path("photos"))
    succeed(*FIT)
    return made


def test_the_old_run_and_its_capture_stand_until_the_new_one_begins(posings, monkeypatch):
    before = contents(Path("run"))
    scenes.save(Path("photos/a.png"), np.zeros((36, 48, 3), np.uint8))
    assert "of memory" in refusal(*FIT, "--overwrite", "--components", 500_000_000)
    with monkeypatch.context() as patch:
        patch.setattr("nsss.runs.scorer.scorable", lambda _: signal.raise_signal(signal.SIGINT))
        assert "Only the poses were saved" in invoke(*FIT, "--overwrite").stderr
    assert before.items() <= contents(Path("run")).items()
    succeed(*FIT, "--overwrite")
    assert len(posings) == 2 and Path("run/capture/number 2").exists()
    assert {path.name for path in Path("run").iterdir()} == RUN_FILES | {"capture"}
    succeed("eval", "run")
    assert "from the checkpoint" in succeed(*FIT, "--resume").stderr


def test_a_deeply_nested_record_is_named():
    Path("run/capture/source.json").write_text("[" * 100_000)
    assert "source.json: is damaged" in refusal(*FIT, "--resume")
