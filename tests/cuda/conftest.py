from importlib.util import find_spec

from tests.cuda.fixtures import emulated_gpu, xp  # noqa: F401

collect_ignore_glob = [] if find_spec("numba_cuda") else ["test_*.py"]  # it has no build for macOS
