"""Python to PTX, and PTX to machine code. Neither step needs a GPU or its driver."""

import logging
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from cuda import pathfinder
from numba import cuda

from nsss.cuda.runtime import OLDEST_ARCHITECTURE

ENTRY = re.compile(r"\.entry\s+([\w$]+)")
REGISTER_FILE = 2**16  # of a multiprocessor: asking it to hold more blocks caps a thread's share
_PATCHING = threading.Lock()


class Assembly(NamedTuple):
    cubin: bytes
    log: str  # the assembler's account of registers, shared memory and spills


@cache
def _say_why_it_waits() -> None:
    logging.getLogger(__name__).info("Compiling the kernels for this GPU, once per installation.")


def to_ptx(function: Callable[..., None], signature: Sequence[Any], threads: int, registers: int = 0) -> str:
    """One PTX serves every GPU, so the tests execute the very text that a device's code is assembled from."""
    _say_why_it_waits()
    capability = divmod(OLDEST_ARCHITECTURE, 10)
    bounds = (threads, REGISTER_FILE // (threads * registers)) if registers else threads
    # Numba asks the driver for the capability of each function that a kernel calls, whatever `cc` says.
    target = SimpleNamespace(compute_capability=capability)
    with _PATCHING, patch("numba.cuda.dispatcher.get_current_device", return_value=target):
        ptx, _ = cuda.compile_ptx(
            function, tuple(signature), cc=capability, fastmath=True, debug=False, launch_bounds=bounds
        )
    # Profilers show the entry's name, and Numba's is a page long.
    return ptx.replace(ENTRY.findall(ptx)[0], function.__name__)


@cache
def assembler() -> Path:
    path = pathfinder.find_nvidia_binary_utility("ptxas") or shutil.which("ptxas")
    if path is None:
        raise FileNotFoundError("NVIDIA's assembler, ptxas, is not installed")
    return Path(path)


def assemble(ptx: str, architecture: int) -> Assembly:
    """The driver refuses PTX from a toolkit even slightly newer than itself, so it is given machine code.

    Numba would make that with nvJitLink, whose relocatable code needs a third more registers for blending.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        command = [
            assembler(),
            "--verbose",
            f"--gpu-name=sm_{architecture}",
            f"--output-file={cubin}",
            source,
        ]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(result.stderr)
        return Assembly(cubin.read_bytes(), result.stderr + result.stdout)
