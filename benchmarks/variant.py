"""Time the stages under the tuning that this process's environment gives, and print them as JSON."""

import argparse
import json
from pathlib import Path

from benchmarks.stopwatch import STAGES, Stopwatch
from benchmarks.workloads import Scene, Workload, scale_for, take_steps

ROUNDS = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--toy", action="store_true")
    options = parser.parse_args()

    scale = scale_for("cuda", toy=options.toy)
    workload = Workload(Scene(options.data, "cuda", scale), scale.headline)
    trainer = workload.trainer()
    watch = Stopwatch(trainer)
    take_steps(trainer, workload.round_steps)
    watch.reset()
    losses = [take_steps(trainer, workload.round_steps) for _ in range(ROUNDS)]
    print(json.dumps({"loss": losses[0], "seconds": {stage: watch.seconds(stage) for stage in STAGES}}))
