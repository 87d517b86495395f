import json
import shlex
import shutil
import signal
import sys
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

import nsss
from nsss.cuda import availability
from tests.cli.commands import QUICK, invoke, refusal, start, succeed
from tests.train.runs import RUN_FILES, contents, write_floor


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_floor(tmp_path / "my hall")


def settings_of(run):
    return tomllib.loads(Path(run, "config.toml").read_text(encoding="utf-8"))


def model_of(run):
    return Path(run, "model.ply").read_bytes()


def test_it_says_what_it_chose_and_takes_a_new_folder_each_time():
    for output in (Path("runs/my hall"), Path("runs/my hall-2")):
        result = succeed("fit", "my hall", *QUICK)
        for words in (
            "48×36",
            "cpu",
            "fast: 20 steps, up to 200 components",
            f"Output   {output}\n",
            "step 20/20",
        ):
            assert words in result.stderr
        assert result.stdout.startswith("PSNR") and str(output / "model.ply") in result.stdout
        assert set(contents(output)) == RUN_FILES


def test_its_config_repeats_a_run_even_one_from_a_model():
    options = ["--seed", 3, "--max-size", 30, "--holdout", 2, "--background", "0.1,0.2,0.3", "--no-scoop"]
    succeed("fit", "my hall", "-o", "first", *QUICK, *options)
    succeed("fit", "my hall", "-o", "second", *QUICK, "--init", "first")
    for run in ("first", "second"):
        succeed("fit", "my hall", "-o", f"{run} again", "--config", f"{run}/config.toml")
        assert model_of(f"{run} again") == model_of(run)
    succeed("fit", "my hall", "-o", "first", "--config", "first/config.toml", "--overwrite")
    assert model_of("first") == model_of("first again")


def test_an_option_beats_set_which_beats_the_file_which_beats_the_preset():
    text = 'preset = "paper"\r\nsteps = 9\r\nseed = 1\r\nmax-size = 20\r\nscoop = false\r\nblur = 0.2\r\n'
    Path("mine.toml").write_bytes(text.encode("utf-8-sig"))
    assignments = ["steps=5", "seed = 2", "colour_rate=.01", "kernel=gaussian"]
    options = [word for assignment in assignments for word in ("--set", assignment)]
    succeed("fit", "my hall", "-o", "run", "--config", "mine.toml", "--steps", 3, "--scoop", *options)
    expected = {"steps": 3, "scoop": True, "seed": 2, "colour_rate": 0.01, "kernel": "gaussian"}
    expected |= {"max_size": 20, "blur": 0.2, "cutoff": "t-critical"}
    assert expected.items() <= settings_of("run").items()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent: no such folder"),
        (["my hall", "--steps", "0"], "'--steps': 0 is not a whole number from 1"),
        (["my hall", "--components", "1e6"], "--components"),
        (["my hall", "--background", "255,0,0"], "--background"),
        (["my hall", "--set", "stepz=4"], "Did you mean steps?"),
        (["my hall", "--set", "friction"], "KEY=VALUE"),
        (["my hall", "--set", "friction=nan"], "friction cannot be nan"),
        (["my hall", "--config", "absent.toml"], "absent.toml cannot be read"),
        (["my hall", "--config", "my hall/images/a.png"], "a.png is not TOML"),
        (["my hall", "--init", "absent.ply"], "absent.ply does not exist"),
        (["my hall", "--init", "my hall/images/a.png"], "a.png"),
        (["my hall", "-o", "my hall/run"], "inside the capture"),
        (["my hall", "--device", "cuda"], "--device cpu"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_nothing(tmp_path, monkeypatch, arguments, words):
    monkeypatch.setattr(availability, "why_unavailable", lambda: "there is no GPU")
    before = set(tmp_path.rglob("*"))
    assert words in refusal("fit", *arguments)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("text", "words"),
    [("steps = 1,000", "line 1"), ('steps = "many"', "steps cannot be"), ("[source]\nsteps = 5", "above it")],
)
def test_a_mistake_in_a_config_file_names_the_file(text, words):
    Path("mine.toml").write_text(text)
    message = refusal("fit", "my hall", "--config", "mine.toml")
    assert "mine.toml" in message and words in message


def test_every_setting_is_listed():
    assert {entry.name for entry in fields(nsss.Config)} <= set(
        succeed("fit", "--list-settings").stdout.split()
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send a process these signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_real_signal_then_resume_gives_the_same_file(name):
    options = ["--steps", 600, "--components", 100, "--max-size", 16, "--device", "cpu"]
    succeed("fit", "my hall", "-o", "whole", *options)
    number = getattr(signal, name)
    with start("fit", "my hall", *options, "--set", "checkpoint_seconds=0") as process:
        assert any(line.startswith(b"step 1/") for line in process.stderr)
        process.send_signal(number)
        said = process.stderr.read().decode()
    assert not Path("runs/my hall/metrics.json").exists()
    if name == "SIGKILL":
        again = ["fit", "my hall", "--resume"]
    else:
        assert process.returncode == 128 + number and "Traceback" not in said
        again = shlex.split(said.partition("To continue: nsss")[2])
    assert "from the checkpoint" in succeed(*again).stderr
    assert model_of("runs/my hall") == model_of("whole")


def test_a_run_outlives_the_reader_of_its_progress():
    with start("fit", "my hall", "-o", "run", *QUICK) as process:
        process.stderr.close()
        assert b"PSNR" in process.stdout.read()
    assert set(contents(Path("run"))) == RUN_FILES


def test_a_run_records_the_version():
    succeed("fit", "my hall", "-o", "run", *QUICK)
    assert settings_of("run")["source"]["nsss_version"] == nsss.__version__
    assert json.loads(Path("run/metrics.json").read_bytes())["nsss_version"] == nsss.__version__


@pytest.mark.parametrize("as_of_0_2_0", [False, True])
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_project_can_be_renamed_or_copied(tmp_path, monkeypatch, move, as_of_0_2_0):
    write_floor(tmp_path / "old/data/hall")
    monkeypatch.chdir("old")
    succeed("fit", "data/hall", *QUICK)
    if as_of_0_2_0:
        config = Path("runs/hall/config.toml")
        config.write_bytes(config.read_bytes().partition(b"\nrun = ")[0] + b"\n")
        Path("runs/hall/.written.json").unlink()
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(move("old", "new"))
    assert "held-out" in succeed("eval", "runs/hall").stdout
    assert "from the checkpoint" in succeed("fit", "data/hall", "--resume").stderr
    Path("data/hall").rename("renamed")
    assert "from the checkpoint" in succeed("fit", "renamed", "--resume").stderr
    assert "held-out" in succeed("eval", "runs/hall").stdout


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(
    ("moment", "words"),
    [("scorable", "Nothing was written"), ("score_photos", "with a checkpoint in run. The model is")],
)
def test_a_signal_while_loading_or_scoring_says_what_was_saved(monkeypatch, name, moment, words):
    number = getattr(signal, name)
    monkeypatch.setattr(f"nsss.runs.scorer.{moment}", lambda *_: signal.raise_signal(number))
    result = invoke("fit", "my hall", "-o", "run", *QUICK)
    assert result.exit_code == 128 + number and words in result.stderr
    assert Path("run").exists() == (moment == "score_photos")


@pytest.mark.parametrize("deep", ["[" * 5000 + "]" * 5000, "[" * 200 + "]" * 200, "{" + "a." * 2000 + "a=1}"])
def test_deep_nesting_gives_one_short_message(deep):
    Path("mine.toml").write_text(f"steps = {deep}")
    for arguments in (["--config", "mine.toml"], ["--set", f"steps={deep}"]):
        message = refusal("fit", "my hall", *arguments)
        assert "nested too deeply" in message and len(message) < 200


def test_damaged_metrics_are_named():
    succeed("fit", "my hall", "-o", "run", *QUICK)
    Path("run/metrics.json").write_text("[" * 100_000)
    assert "metrics.json is damaged" in refusal("fit", "my hall", "-o", "run", "--resume")
