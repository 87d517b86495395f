"""The calls for which CuPy loads one of NVIDIA's libraries. Its wheel brings none of them.

Its elementwise kernels and reductions need only NVRTC and the runtime's headers, which numba-cuda's extras
bring. Its sorts and scans are compiled into the wheel.
"""

from configparser import ConfigParser
from functools import cache
from pathlib import Path

CALLS = {
    "cublas": "corrcoef cov dot einsum inner matmul matvec tensordot vecmat",
    "cufft": "convolve correlate fft",
    "curand": "random",
    "cusolver": "linalg polyfit roots",
}
LIBRARY_OF = {name: library for library, names in CALLS.items() for name in names.split()}


@cache
def brought_by_the_extras(library):
    setup = ConfigParser()
    setup.read(Path(__file__).parents[3] / "setup.cfg")
    return all(library in setup["options.extras_require"][extra] for extra in ("cuda12", "cuda13"))


def require_library(name):
    if name in LIBRARY_OF and not brought_by_the_extras(LIBRARY_OF[name]):
        raise ImportError(f"CuPy's {name} needs {LIBRARY_OF[name]}, which the CUDA extras do not bring")
