from tests.train.conftest import emulated_gpu, floor, one_thread  # noqa: F401
