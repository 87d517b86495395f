import os
import subprocess
import sys

import pytest

import nsss
from nsss.cli.main import COMMANDS
from tests.cli.commands import PROGRAM, refusal, succeed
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
    ("fail", "words"), [(no_space, "Make room"), (lambda _: bytes(2**60), "Memory ran out")]
)
def test_a_full_disk_or_memory_gives_one_message(monkeypatch, fail, words):
    monkeypatch.setattr("nsss.model.load", fail)
    assert words in refusal("eval", "run")
