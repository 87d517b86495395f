"""`nsss check`, on a GPU and without one."""

import json
from importlib.metadata import version
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from nsss import extras
from nsss.cli.main import main
from nsss.cpu.backend import CpuBackend
from nsss.cuda import availability
from nsss.cuda.backend import CudaBackend


def check(*arguments):
    return CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)


def failures(result):
    return [each["name"] for each in json.loads(result.stdout)["checks"] if not each["passed"]]


@pytest.fixture(autouse=True)
def one_extra(monkeypatch):
    """The one that uses the device. `tests/cli/test_trials.py` has the others."""
    monkeypatch.setattr(extras, "MODULES", {"lpips": extras.MODULES["lpips"]})


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(availability, "why_unavailable", lambda: "no NVIDIA GPU was found")


def test_without_a_gpu_it_says_why_and_tests_the_cpu(no_gpu):
    result = check()
    assert result.exit_code == 0
    assert "no NVIDIA GPU was found" in result.stdout
    assert "numba" in result.stdout
    assert result.stdout.count("ok        cpu: ") == 3


def test_asking_for_a_gpu_that_is_unusable_fails(no_gpu):
    result = check("--device", "cuda", "--json")
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (1, False)
    assert "--device cuda: no NVIDIA GPU was found" in result.stderr


def test_asking_for_the_cpu_leaves_the_gpu_alone(monkeypatch):
    monkeypatch.setattr(availability, "why_unavailable", lambda: pytest.fail("the GPU was tried"))
    assert json.loads(check("--device", "cpu", "--json").stdout)["device"] == "cpu"


def test_an_extra_that_is_broken_fails_and_one_that_is_missing_does_not(no_gpu, monkeypatch):
    monkeypatch.setattr(extras, "MODULES", {"heic": ["no_such_module"], "video": ["av"]})
    result = check()
    assert result.exit_code == 0 and "heic: not installed" in result.stdout
    assert f"ok        video (av {version('av')})" in result.stdout
    monkeypatch.setattr("av.open", Mock(side_effect=TypeError("unexpected keyword")))
    result = check()
    assert result.exit_code == 1 and "unexpected keyword" in result.stdout
    assert "The video extra does not work" in result.stderr


def test_with_a_gpu_it_compares_the_two(cuda_device):
    result = check("--device", "cuda", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["device"]) == (0, True, "cuda")
    assert "sm_" in report["gpu"]
    assert sum(each["name"].startswith("cuda") for each in report["checks"]) == 4
    assert "on cuda" in report["extras"][0]["outcome"]


@pytest.mark.parametrize("factor", [1.1, float("nan")])
def test_a_wrong_gradient_fails(no_gpu, monkeypatch, factor):
    right = CpuBackend.project_backward
    monkeypatch.setattr(
        CpuBackend, "project_backward", lambda self, seen: [x * factor for x in right(self, seen)]
    )
    result = check("--json")
    assert result.exit_code == 1
    assert failures(result) == ["cpu: gradient against differences"]


def test_a_gpu_that_does_not_train_fails(cuda_device, monkeypatch):
    monkeypatch.setattr(CudaBackend, "update", lambda *arguments, **options: None)
    result = check("--json")
    assert result.exit_code == 1
    assert [name.split(":")[0] for name in failures(result)] == ["cuda", "cuda"]
