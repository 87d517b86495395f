import numba
import pytest

import nsss
from nsss.sample import write_sample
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
def toy(tmp_path_factory):
    """A scene with depth, for tests of quality."""
    root = tmp_path_factory.mktemp("toy") / "train"
    write_sample(root, views=16, size=(48, 36))
    return nsss.read_capture(root)


@pytest.fixture(scope="session")
def floor(tmp_path_factory):
    """The quickest capture that trains. Tests that change its files write their own."""
    return nsss.read_capture(write_floor(tmp_path_factory.mktemp("floor")))
