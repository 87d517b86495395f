"""Fixtures that provide a GPU. Any test module or conftest.py may import them."""

from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from nsss.cuda import availability, runtime


@contextmanager
def emulation():
    """Replace the driver and CuPy, and nothing else."""
    if not find_spec("numba_cuda"):
        pytest.skip("numba-cuda is not installed, so there is no PTX to run")
    from tests.cuda.emulator import cupy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runtime, "find_driver", lambda: runtime.Driver((12, 9), runtime.SUCCESS))
        patch.setattr(runtime, "import_cupy", lambda: cupy)
        patch.setattr(availability, "find_spec", lambda name: name == "cupy" or find_spec(name))
        patch.setattr(cupy.memory, "total", cupy.memory.total)
        forget_gpu()
        try:
            yield cupy
        finally:
            forget_gpu()


def forget_gpu():
    runtime.gpu.cache_clear()
    availability.why_unavailable.cache_clear()


@pytest.fixture
def emulated_gpu():
    """The stand-in for CuPy, even where there is a real GPU: for what only the emulator can see."""
    with emulation() as cupy:
        yield cupy


@pytest.fixture
def cuda_device():
    """Makes `device="cuda"` work: on the real GPU if there is one and CuPy too, else on the emulator."""
    if availability.gpu_present() and find_spec("cupy"):
        assert availability.why_unavailable() is None
        yield "cuda"
    else:
        with emulation():
            yield "cuda"


@pytest.fixture
def xp(cuda_device):
    """CuPy, or its stand-in."""
    return runtime.gpu().xp
