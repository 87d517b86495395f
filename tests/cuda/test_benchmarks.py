"""The GPU's report refuses to start in vain, and the host's benchmark times only the host."""

import os
import subprocess
import sys
from argparse import Namespace

from benchmarks import gpu_report, host
from tests.cuda.emulator.program import Program

LONGEST_CALL = 600  # seconds


def report(*python_options, **environment):
    command = [sys.executable, *python_options, "-m", "benchmarks.gpu_report", "gsplat"]
    return subprocess.run(
        command, cwd=gpu_report.ROOT, env=os.environ | environment, capture_output=True, text=True
    )


def test_the_report_names_everything_that_is_missing_at_once():
    result = report("-S", PYTHONPATH="")  # a Python with no packages
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert {"numpy", "platformdirs", "pytest-benchmark", "cupy", "gsplat"} <= set(line.split())


def test_the_report_fails_when_the_gpu_cannot_be_used(tmp_path):
    for module in ("cupy", "gsplat", "torch"):
        (tmp_path / f"{module}.py").touch()
    result = report(PYTHONPATH=str(tmp_path), CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "no NVIDIA GPU" in result.stderr and not result.stdout


def test_each_call_of_the_report_fits_ten_minutes(tmp_path):
    parts = gpu_report.parts_for(Namespace(emulate=False, data=None), tmp_path)
    for call in [gpu_report.HEADLINES, *([name] for name in parts)]:
        assert sum(parts[name].limit for name in {"sample", *call}) < LONGEST_CALL


def test_the_host_is_timed_with_no_kernel_running(monkeypatch, tmp_path):
    launched, launch = [], Program.launch
    monkeypatch.setattr(Program, "launch", lambda *arguments: launched.append(1) or launch(*arguments))
    monkeypatch.setattr("benchmarks.workloads.KEPT", tmp_path)
    costs = host.measure(300, batches=1)
    assert len(launched) == 1  # the test kernel, beforehand
    assert costs["a step"]["launches"] > 10
    assert costs["a step"]["arrays"] < costs["a step that relocates"]["arrays"]
    assert costs["a step that relocates"]["arrays"] < costs["a step that also reorders"]["arrays"]
