"""Python to PTX, and PTX to machine code. Neither step needs a GPU or its driver."""

import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cuda import pathfinder
from numba import cuda

from nsss.cuda.runtime import OLDEST_ARCHITECTURE, ToolkitError
from nsss.cuda.workarounds import compiling_for

ENTRY = re.compile(r"\.entry\s+([\w$]+)")
TOO_OLD_FOR = {  # by what the assembler says
    "Unsupported .version": "NVVM, the compiler that Numba found",
    "not defined for option 'gpu-name'": "this GPU",
}
REGISTER_FILE = 2**16  # of a multiprocessor: asking it to hold more blocks caps a thread's share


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
    with compiling_for(capability):
        ptx, _ = cuda.compile_ptx(
            function, tuple(signature), cc=capability, fastmath=True, debug=False, launch_bounds=bounds
        )
    # Profilers show the entry's name, and Numba's is a page long.
    return ptx.replace(ENTRY.findall(ptx)[0], function.__name__)


@cache
def assembler() -> Path:
    path = pathfinder.find_nvidia_binary_utility("ptxas") or shutil.which("ptxas")
    if path is None:
        raise ToolkitError("NVIDIA's assembler, ptxas, is not installed")
    return Path(path).absolute()


def assemble(ptx: str, architecture: int) -> Assembly:
    """The driver refuses PTX from a toolkit even slightly newer than itself, so it is given machine code.

    Numba would make that with nvJitLink, whose relocatable code needs a third more registers for blending.
    """
    with tempfile.TemporaryDirectory() as folder:
        # The names are relative, because ptxas may not open a path outside ASCII on Windows.
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [
            str(assembler()),
            "--verbose",
            f"--gpu-name=sm_{architecture}",
            "-o",
            "cubin",
            "kernel.ptx",
        ]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if not result.returncode:
            return Assembly(Path(folder, "cubin").read_bytes(), result.stderr + result.stdout)
    for complaint, newer in TOO_OLD_FOR.items():
        if complaint in result.stderr:
            raise ToolkitError(f"NVIDIA's assembler, {assembler()}, is older than {newer}")
    raise ToolkitError(f"NVIDIA's assembler, {assembler()}, failed ({' '.join(result.stderr.split())[:300]})")
