"""Where compiled kernels are kept between runs."""

import atexit
import hashlib
import inspect
import os
import pickle
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

PACKAGE = Path(__file__).parent.parent
SHARED_SOURCES = [
    *("primitives/*", "families/*", "autodiff/*", "optim/*", "stages/*"),
    *("camera", "errors", "exposures", "kernel_names", "parameters", "photo"),
]
CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def cache_folder(part: str) -> Path:
    """A folder named after the sources of one part's kernels.

    Numba only notices a change to a kernel's own file, and would serve stale code after one to a formula.
    """
    digest = hashlib.sha256()
    for pattern in [*SHARED_SOURCES, f"{part}/*"]:
        for path in sorted(PACKAGE.glob(f"{pattern}.py")):
            digest.update(path.read_bytes())
    root = os.environ.get("NSSS_CACHE_DIR") or platformdirs.user_cache_dir("nsss", appauthor=False)
    folder = Path(root) / f"{part}-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # a read-only home, as in many containers
        folder = Path(tempfile.mkdtemp(prefix="nsss-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def read_intact(path: Path) -> bytes | None:
    """What `write_with_checksum` wrote. None if the file is missing, or is not exactly as it was written."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(contents := stored[CHECKSUM_BYTES:]).digest() == stored[:CHECKSUM_BYTES]:
            return contents
    return None


def write_with_checksum(path: Path, contents: bytes) -> None:
    """A power cut or a full disk then costs no more than another compilation. No reader sees half of it."""
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    with suppress(OSError):
        partial.write_bytes(hashlib.sha256(contents).digest() + contents)
        partial.replace(path)


def keep_on_disk(kernel: Any, part: str) -> None:
    kernel._cache = _KernelCache(kernel.py_func, cache_folder(part))


class _KernelCache(caching.NullCache):
    """Stands in for Numba's cache, which runs a damaged file's machine code and has one folder for all.

    It can go once Numba checks what it loads, and lets a function name its own folder.
    """

    _index_key = caching.Cache._index_key  # of the signature, the processor, the bytecode and the closure

    def __init__(self, function: Any, folder: Path) -> None:
        self._py_func, self._folder = function, folder

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        if stored := read_intact(self._path(signature, context.codegen())):
            stored_signature, reduced = pickle.loads(stored)
            if stored_signature == signature:  # two types may print alike
                return CompileResult._rebuild(context, *reduced)
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if not result.library.has_dynamic_globals:  # addresses, which hold in this process alone
            stored = serialize.dumps((signature, result._reduce()))
            write_with_checksum(self._path(signature, result.codegen), stored)

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__
        digest = hashlib.sha256(repr((versions, self._index_key(signature, codegen))).encode())
        digest.update(Path(inspect.getfile(self._py_func)).read_bytes())
        return self._folder / f"{self._py_func.__qualname__.rpartition('.')[2]}-{digest.hexdigest()[:16]}"
