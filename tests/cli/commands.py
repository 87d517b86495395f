"""Run `nsss` as a user would."""

import logging
import subprocess
import sys

from click.testing import CliRunner

from nsss.cli.main import main

PROGRAM = [sys.executable, "-c", "from nsss.cli.main import main; main()"]
QUICK = ["--steps", 20, "--components", 200, "--device", "cpu"]


def invoke(*arguments):
    try:
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    finally:
        logging.getLogger("nsss").handlers.clear()


def succeed(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result


def refusal(*arguments):
    """The one line that says what is wrong."""
    result = invoke(*arguments)
    assert result.exit_code in (1, 2) and not result.stdout
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def start(*arguments):
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
