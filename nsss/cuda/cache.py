"""Compiled kernels on disk, in a folder named after everything that they were compiled from."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numba
import numba_cuda
import platformdirs
from cuda.bindings import nvjitlink, nvvm


PACKAGE = Path(__file__).parent.parent
SOURCES = ["*.py", "autodiff/*.py", "cuda/*.py", "optim/*.py", "primitives/*.py", "stages/*.py"]


def _digest() -> str:
    tools = (
        numba.__version__,
        numba_cuda.__version__,
        nvvm.version(),
        nvvm.ir_version(),
        nvjitlink.version(),
    )
    digest = hashlib.sha256(repr(tools).encode())
    for path in sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


DIGEST = _digest()  # taken on import, so that it describes the code in memory even if a file changes later


@cache
def folder() -> Path:
    """In the user's cache directory or, where that cannot be written, in a temporary one."""
    path = platformdirs.user_cache_path("nsss") / f"cuda-{DIGEST}"
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        return Path(tempfile.mkdtemp(prefix="nsss-"))
    return path


def stem_of(function: Callable[..., None]) -> str:
    """Holds a hash of the function's own file, which need not be one of the package's."""
    source = Path(inspect.getfile(function)).read_bytes()
    return f"{function.__name__}-{hashlib.sha256(source).hexdigest()[:8]}"


def cached_file(name: str, make: Callable[[], bytes]) -> Path:
    """A file appears whole or not at all, so processes can share the folder."""
    path = folder() / name
    if not path.exists():
        contents = make()
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(contents)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)
    return path
