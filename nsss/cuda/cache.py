"""Compiled kernels on disk, under names that change with everything that they were compiled from."""

import hashlib
import inspect
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from cuda.bindings import nvvm

from nsss.cuda.compiler import assembler
from nsss.cuda.tuning import TUNING
from nsss.primitives.cache import cache_folder


@cache
def _toolchain() -> str:
    compilers = version("numba"), version("numba-cuda"), nvvm.version(), nvvm.ir_version()
    return repr((compilers, assembler().stat().st_size, TUNING))


def stem_of(function: Callable[..., None], options: tuple[int | str, ...]) -> str:
    """The folder is named after nsss's sources. This adds the toolchain, options and function's file."""
    digest = hashlib.sha256(repr((_toolchain(), function.__qualname__, options)).encode())
    digest.update(Path(inspect.getfile(function)).read_bytes())
    return f"{function.__name__}-{digest.hexdigest()[:12]}"


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """Files are compressed for zlib's checksum: the driver would read past the end of a truncated cubin."""
    path = cache_folder("cuda") / name
    with suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())
    contents = make()
    # A file appears whole, so processes can share the folder. A full disk only costs the next run some time.
    with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, name).write_bytes(zlib.compress(contents))
        Path(folder, name).replace(path)
    return contents
