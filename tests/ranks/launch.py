"""Start real ranks, with the mpiexec that the test extra installs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 600  # seconds, for a first run that compiles: only a hang takes longer


def start(ranks, *command):
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpiexec is None:
        pytest.skip("there is no mpiexec")
    return subprocess.Popen(
        [mpiexec, "-n", str(ranks), *map(str, command)],
        cwd=ROOT,
        env=os.environ | {"NUMBA_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(job):
    """The exit status, and all that was printed."""
    try:
        output, _ = job.communicate(timeout=PATIENCE)
    finally:
        job.kill()
    return job.returncode, output


def succeed(ranks, *command):
    status, output = finish(start(ranks, *command))
    assert status == 0, output
    return output


def processes_of(job):
    """By rank."""
    children = psutil.Process(job.pid).children(recursive=True)
    return {int(child.environ()["PMI_RANK"]): child for child in children if "PMI_RANK" in child.environ()}
