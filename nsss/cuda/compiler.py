"""Python to PTX, and PTX to machine code. Neither step needs a GPU or its driver."""

import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from cuda.bindings import nvjitlink
from numba import cuda

from nsss.cuda.availability import OLDEST_ARCHITECTURE

ENTRY = re.compile(r"\.entry\s+([\w$]+)")


class Assembly(NamedTuple):
    cubin: bytes
    log: str  # the assembler's account of registers, shared memory and spills


def to_ptx(function: Callable[..., None], signature: Sequence[Any], threads: int) -> str:
    """One PTX serves every GPU, so the tests execute the very text that a device's code is assembled from."""
    capability = divmod(OLDEST_ARCHITECTURE, 10)
    # Numba asks the driver for the capability of each function that a kernel calls, whatever `cc` says.
    target = SimpleNamespace(compute_capability=capability)
    with patch("numba.cuda.dispatcher.get_current_device", return_value=target):
        ptx, _ = cuda.compile_ptx(
            function, tuple(signature), cc=capability, fastmath=True, debug=False, launch_bounds=threads
        )
    # Profilers show the entry's name, and Numba's is a page long.
    return ptx.replace(ENTRY.findall(ptx)[0], function.__name__)


def assemble(ptx: str, architecture: int) -> Assembly:
    """The driver could do this too, but it refuses PTX from a toolkit even slightly newer than itself."""
    options = [f"-arch=sm_{architecture}", "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        source = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)
    return Assembly(bytes(cubin), log.decode())
