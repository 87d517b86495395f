import pytest

from tests.cuda.fixtures import cuda_device  # noqa: F401


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each back end in turn. Without a GPU, "cuda" runs the PTX on the CPU, so keep scenes small."""
    return request.getfixturevalue("cuda_device") if request.param == "cuda" else "cpu"
