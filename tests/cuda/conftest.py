from tests.cuda.fixtures import cuda_device, emulated_gpu, xp  # noqa: F401
