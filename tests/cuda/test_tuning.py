"""The alternatives that `make gpu-report` times give the same results as the defaults."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nsss.cuda.tuning import VARIABLE

BACKEND_TESTS = Path(__file__).with_name("test_backend.py")


@pytest.mark.parametrize(
    "tuning",
    [
        "tile=32,patches=8,sort_items=16,component_threads=256",
        "patches=2,sort_items=4,component_threads=64,backward_registers=64,update_registers=80",
    ],
)
def test_other_tunings_match_the_cpu(tuning):
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            BACKEND_TESTS,
            "-k",
            "any_size or screen_filling or every_table",
        ],
        env=os.environ | {VARIABLE: tuning},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
