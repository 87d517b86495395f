"""Run OpenSplat on the CPU, and time its steps by when it prints them."""

import os
import re
import subprocess
import time

import numpy as np

DOWNSCALE = 2
NEVER = "1000000"


def step_seconds(program, capture, steps, scratch):
    """The time of each step but the first. Its harmonics reach degree 3 at the third."""
    command = [
        *(program, capture, "--cpu", "--output", scratch / "splat.ply", "--num-iters", steps),
        *(
            "--downscale-factor",
            DOWNSCALE,
            "--num-downscales",
            0,
            "--sh-degree",
            3,
            "--sh-degree-interval",
            1,
        ),
        # After --densify-until it would skip most of its optimiser's steps.
        *("--densify-from", NEVER, "--densify-until", NEVER),
    ]
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}  # its two thread pools fight otherwise
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment) as run:
        printed = [time.perf_counter() for line in run.stdout if re.match(r"Step \d+:", line)]
    if run.returncode or len(printed) != steps:
        raise RuntimeError(
            f"OpenSplat printed {len(printed)} of {steps} steps, and ended with {run.returncode}"
        )
    return np.diff(printed)


def splat_count(scratch):
    """In the model that it saved."""
    with (scratch / "splat.ply").open("rb") as file:
        return int(re.search(rb"element vertex (\d+)", file.read(4096))[1])
