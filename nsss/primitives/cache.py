"""Where compiled kernels are kept between runs."""

import atexit
import hashlib
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

PACKAGE = Path(__file__).parent.parent
SHARED_SOURCES = ["primitives/*", "autodiff/*", "optim/*", "stages/*", "photo", "parameters"]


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


def keep_on_disk(kernel: Any, part: str) -> None:
    """Numba reads its cache setting once per function, so the user's own functions are not affected."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder(part))
    kernel.enable_caching()
    numba.config.CACHE_DIR = usual
