import os
import signal
import subprocess
import sys
import time

import pytest

import nsss
from nsss.cli.main import COMMANDS
from nsss.files.atomic import replacing
from tests.cli.commands import PROGRAM, invoke, refusal, succeed
from tests.train.runs import no_space


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_has_help(command):
    assert f"\n  {command} " in succeed("--help").stdout
    assert f" {command} [OPTIONS]" in succeed(command, "-h").stdout


def test_help_imports_nothing_slow():
    result = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "scipy", "PIL", "rich", "pycolmap"}


def test_an_output_that_has_no_greek_gives_no_traceback():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*PROGRAM, "fit", "--list-settings"], capture_output=True, env=environment)
    assert (result.returncode, result.stderr) == (0, b"")


def test_the_version_and_an_unknown_command():
    assert nsss.__version__ in succeed("--version").stdout
    assert "No such command" in refusal("train")


@pytest.mark.parametrize(
    ("fail", "words"), [(no_space, "Make room"), (lambda *_, **__: bytes(2**60), "Memory ran out")]
)
def test_a_full_disk_or_memory_gives_one_message(monkeypatch, fail, words):
    monkeypatch.setattr("nsss.files.finding.find_model", fail)
    assert words in refusal("eval", "run")


class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def in_a_finaliser(*_, **__):
    Finaliser()
    for _ in range(3000):
        time.sleep(0.01)


def wrapped_by_a_library(*_, **__):
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException as error:
        raise ImportError from error


def after_a_file(*_, **__):
    with replacing("a.png"):
        pass
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("work", "status", "words"),
    [
        (lambda *_, **__: signal.raise_signal(signal.SIGINT), 130, "Nothing was written"),
        (in_a_finaliser, 143, "Nothing was written"),
        (wrapped_by_a_library, 143, "Nothing was written"),
        (after_a_file, 143, "a.png was saved"),
    ],
)
def test_a_signal_gives_its_status_and_says_what_was_saved(tmp_path, monkeypatch, work, status, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nsss.files.finding.find_model", work)
    result = invoke("eval", "run")
    assert result.exit_code == status and words in result.stderr
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
