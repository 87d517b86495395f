"""Compiled kernels on disk, under names that change with everything that they were compiled from."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from cuda.bindings import nvvm

from nsss.cuda.compiler import assembler
from nsss.cuda.tuning import TUNING
from nsss.primitives.cache import cache_folder, read_intact, write_with_checksum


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
    """The driver would read past the end of a truncated cubin, so only an intact file is used."""
    path = cache_folder("cuda") / name
    if (contents := read_intact(path)) is None:
        write_with_checksum(path, contents := make())
    return contents
