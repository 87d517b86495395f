import numba
import pytest

import nsss
from tests.cuda.fixtures import emulated_gpu  # noqa: F401
from tests.train.runs import write_floor


@pytest.fixture(autouse=True)
def one_thread():
    """In runs this small, more threads only wait for one another."""
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    yield
    numba.set_num_threads(threads)


@pytest.fixture(scope="session")
def floor(tmp_path_factory):
    """The quickest capture that trains. Tests that change its files write their own."""
    return nsss.read_capture(write_floor(tmp_path_factory.mktemp("floor")))
