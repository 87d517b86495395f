"""The choices in the kernels that only a GPU can judge. `make gpu-report` times the alternatives."""

import os
from typing import NamedTuple

VARIABLE = "NSSS_CUDA_TUNING"  # such as "tile=32,patches=8"


class Tuning(NamedTuple):
    tile: int = 16  # pixels a side: 16 or 32
    patches: int = 4  # the pixels that a thread composites: 2, 4 or 8
    backward_registers: int = 0  # a cap for `rasterise_backward`; 0 leaves it to the assembler
    update_registers: int = 0
    component_threads: int = 128
    sort_items: int = 8  # for each thread


def _from_environment() -> Tuning:
    choices = (choice.split("=") for choice in os.environ.get(VARIABLE, "").split(",") if choice)
    return Tuning(**{name: int(value) for name, value in choices})


TUNING = _from_environment()
