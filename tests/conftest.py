import pytest

import nsss
from nsss.cpu.launch import _CompileNotice
from nsss.sample import write_sample
from tests.cuda.fixtures import cuda_device  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def no_compile_notice():
    """With a cold cache, it would land in the output of whichever test first needs a kernel."""
    _CompileNotice.given = True


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each back end in turn. Without a GPU, "cuda" runs the PTX on the CPU, so keep scenes small."""
    return request.getfixturevalue("cuda_device") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A scene with depth, for tests of quality."""
    root = tmp_path_factory.mktemp("toy") / "train"
    write_sample(root, views=16, size=(48, 36))
    return nsss.read_capture(root)
