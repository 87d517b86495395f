"""The benchmark's options and fixtures, and the tables that it ends with."""

import math
import os
import platform
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import numba
import pytest
from cpuinfo import get_cpu_info

from benchmarks.peaks import UNKNOWN, measure_peaks
from benchmarks.processes import ROOT, python_running
from benchmarks.tables import Tables, figure
from benchmarks.workloads import Scene, Workload, sample_capture, scale_for
from nsss.cuda import runtime
from nsss.devices import choose_device, open_backend
from tests.cli.commands import succeed
from tests.cuda.fixtures import emulation

TABLES = pytest.StashKey[Tables]()
SECONDS_EACH, MIN_ROUNDS, MAX_ROUNDS = 1.5, 2, 100


def pytest_addoption(parser):
    add = parser.getgroup("nsss").addoption
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--data", type=Path, action="append", help="A capture. Repeatable. Default: the built-in sample.")
    add("--opensplat", type=Path, help="OpenSplat's program. It reads COLMAP's binary models only.")
    add("--pycolmap", action="store_true", help="Also time pycolmap's default pipeline, which is slow.")
    add("--toy", action="store_true", help="Tiny sizes, only to see that everything runs.")
    add("--emulate", action="store_true", help="Run the GPU's code on the CPU, at toy size and untimed.")
    add("--journal", type=Path, help="Append each figure to this file, as a line of JSON.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if config.option.emulate:
        config.option.device, config.option.toy, config.option.benchmark_disable = "cuda", True, True
    config.stash[TABLES] = Tables(config.option.journal)


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    if "capture_path" in metafunc.fixturenames:
        paths = option.data or [None]
        names = [path.name if path else "sample" for path in paths]
        metafunc.parametrize("capture_path", paths, ids=names, scope="session")
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", scale_for(option.device, toy=option.toy).cases, ids=str, scope="session")


def pytest_unconfigure(config):
    if TABLES in config.stash:
        print(f"\n{config.stash[TABLES].markdown()}")


@pytest.fixture(scope="session")
def tables(pytestconfig):
    return pytestconfig.stash[TABLES]


@pytest.fixture(scope="session")
def device(pytestconfig, tables):
    option = pytestconfig.option
    with emulation() if option.emulate else nullcontext():
        machine = {"CPU": get_cpu_info().get("brand_raw", platform.machine())}
        machine["threads"] = str(numba.get_num_threads())
        if choose_device(option.device) == "cuda":
            machine["GPU"] = runtime.gpu().name
        software = f"Python {platform.python_version()}, Numba {numba.__version__}"
        tables.add("Machine", {"device": option.device}, machine | {"software": software})
        yield option.device


@pytest.fixture(scope="session")
def scale(pytestconfig, device):
    return scale_for(device, toy=pytestconfig.option.toy)


@pytest.fixture(scope="session")
def peaks(pytestconfig, device, scale, tables):
    measured = measure_peaks(open_backend(device), scale)
    peaks = UNKNOWN if pytestconfig.option.emulate else measured
    cells = {
        "bandwidth": figure(peaks.bytes / 1e9, " GB/s"),
        "FMA": figure(peaks.operations / 1e9, " GFLOP/s"),
    }
    tables.add("Machine", {"device": device}, cells)
    return peaks


@pytest.fixture(scope="session")
def scene(capture_path, device, scale):
    return Scene((capture_path or sample_capture(scale)).absolute(), device, scale)


@pytest.fixture(scope="session")
def workload(scene, case):
    return Workload(scene, case)


@pytest.fixture(scope="session")
def headline(scene, scale):
    """A million components at about a megapixel."""
    return Workload(scene, scale.headline)


@pytest.fixture
def command(pytestconfig):
    """Runs `nsss`. At toy size it stays in this process: starting Python and compiling would take minutes."""
    if pytestconfig.option.emulate:
        pytest.skip("a command would not find the emulator")

    def run(*arguments, **environment):
        line = [*python_running("cli.main"), *map(str, arguments)]
        result = subprocess.run(line, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return (lambda *arguments, **_: succeed(*arguments)) if pytestconfig.option.toy else run


@pytest.fixture
def measure(benchmark, pytestconfig):
    """Gives the median seconds of a call, after one to warm up. `once` times just one, from cold."""

    def median_seconds(function, *, once=False, warmed=lambda: None):
        rounds = 1
        if not once:
            started = time.perf_counter()
            function()
            rounds = min(max(round(SECONDS_EACH / (time.perf_counter() - started)), MIN_ROUNDS), MAX_ROUNDS)
            warmed()
        benchmark.pedantic(function, rounds=1 if pytestconfig.option.toy else rounds)
        return math.nan if benchmark.disabled else benchmark.stats.stats.median

    return median_seconds
