"""The host's share of training on a GPU, in processor time: `python -m benchmarks.host`. It needs no GPU.

Kernels are queued and never run. The tests' stand-in does CuPy's work, and that time is taken off, apart from
copies to and from the host. So CuPy's own cost for each operation, and the driver's for each launch, are only
counted.
"""

import argparse
import cProfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import wraps
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.tables import Tables, duration, figure
from benchmarks.workloads import Scene, Workload, sample_capture, scale_for, take_steps
from nsss.cuda import runtime
from nsss.cuda.availability import why_unavailable
from nsss.cuda.kernel import Kernel
from nsss.train.loss import LOSS_INTERVAL
from nsss.train.schedule import relocation_rounds, reordering_rounds
from tests.cuda.emulator import arrays
from tests.cuda.emulator.arrays import DeviceArray, meter
from tests.cuda.fixtures import emulation
from tests.scenes import random_model

TITLE = """The host's time, with the device stubbed out
*Arrays* are CuPy's operations and views. A run is counted as if it had all its components from the start."""
BATCHES = 50  # of steps; the quickest counts, since other programs can only slow one down
DEAD_SHARE = 0.02
FIELDS = ["dtype", "flags", "shape"]


class HostClock:
    """Processor time, without what is spent in the functions that stand in for the device."""

    def __init__(self):
        self._excluded, self._inside = 0.0, False

    def now(self):
        return time.process_time() - self._excluded

    def excluding(self, function):
        @wraps(function)
        def run(*arguments, **options):
            if self._inside:
                return function(*arguments, **options)
            self._inside, started = True, time.process_time()
            try:
                return function(*arguments, **options)
            finally:
                meter["arrays"] += 1
                self._inside, self._excluded = False, self._excluded + time.process_time() - started

        return run

    def cost(self, trainer, steps):
        """For each step, its seconds and what the stand-in counts."""
        meter.clear()
        started = self.now()
        take_steps(trainer, steps)
        totals = {"seconds": self.now() - started, **meter}
        return Counter({name: total / steps for name, total in totals.items()})


@contextmanager
def stubbed_device():
    with emulation() as cupy, pytest.MonkeyPatch.context() as patch:
        assert why_unavailable() is None  # its test kernel is the last to run
        runtime.gpu.cache_clear()  # and is loaded again, from the stub
        clock, function = HostClock(), SimpleNamespace(ptr=0)
        module = SimpleNamespace(load=lambda cubin: None, get_function=lambda name: function)
        patch.setattr(Kernel, "cubin", lambda kernel, architecture: b"")
        patch.setattr(cupy.cuda, "Module", lambda: module)
        patch.setattr(cupy.cuda, "get_current_stream", lambda: function)
        patch.setattr(cupy.Device, "synchronize", lambda device: None)
        patch.setattr(cupy.cuda.driver, "launchKernel", _count_launch)
        for owner, names in [
            (arrays, ["call"]),
            (cupy, ["call", "empty"]),
            (DeviceArray, ["__getitem__", "__setitem__"]),
        ]:
            for name in names:
                patch.setattr(owner, name, clock.excluding(getattr(owner, name)))
        for name in ("data", *FIELDS):
            patch.delattr(DeviceArray, name)
        patch.setattr(DeviceArray, "__init__", _with_plain_fields)
        yield clock


def _with_plain_fields(array, memory):
    """CuPy's are fields of a compiled class, and the stand-in's properties would cost more than nsss does."""
    array.memory, array.data = memory, SimpleNamespace(ptr=0)
    for name in FIELDS:
        setattr(array, name, getattr(memory, name))


def _count_launch(*_):
    meter["launches"] += 1


def lifelike_trainer(components, **settings):
    """Random components, a few of them dead, with the gradients' history that relocation goes by."""
    toy, random = scale_for("cuda", toy=True), np.random.default_rng(0)
    case = scale_for("cuda", toy=False).headline._replace(components=components)
    workload = Workload(Scene(sample_capture(toy), "cuda", toy), case)
    workload.model = random_model(workload.cameras[0], components)
    workload.model.raw_opacities[random.random(components) < DEAD_SHARE] = 1e-4
    trainer = workload.trainer(**settings)
    second = trainer.state.tables.second
    second[...] = trainer.backend.xp.asarray(random.random((len(second), 1, second.shape[2]), np.float32))
    take_steps(trainer, len(workload.cameras))  # uploads the photos
    return trainer


def measure(components, batches=BATCHES, profile=None):
    """The costs of a step, of each kind of round, and of a run, by name."""
    with stubbed_device() as clock:
        trainer = lifelike_trainer(components)
        steps = [clock.cost(trainer, LOSS_INTERVAL) for _ in range(batches)]
        costs = {"a step": min(steps, key=lambda cost: cost["seconds"])}
        if profile:
            profile.runcall(take_steps, trainer, batches * LOSS_INTERVAL)

        config, rounds = trainer.config, Counter()
        reordering = reordering_rounds(config)
        relocation = [step for step in relocation_rounds(config) if step not in reordering]
        for name, due in [("a step that relocates", relocation), ("a step that also reorders", reordering)]:
            trainer.state.step = max(due)
            costs[name] = clock.cost(trainer, 1)
            rounds.update({key: len(due) * amount for key, amount in costs[name].items()})
    others = config.steps - len(relocation) - len(reordering)
    costs[f"a run's {len(relocation)} + {len(reordering)} such steps"] = rounds
    costs[f"its {others:,} other steps"] = Counter({key: others * n for key, n in costs["a step"].items()})
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--components", type=int, default=1_000_000)
    parser.add_argument("--profile", action="store_true", help="Also show where a step's time goes.")
    options = parser.parse_args()
    profile, tables = cProfile.Profile() if options.profile else None, Tables()
    for name, cost in measure(options.components, profile=profile).items():
        counts = {kind: figure(cost[kind]) for kind in ("launches", "arrays", "uploads", "waits")}
        tables.add(TITLE, {"": name}, {"host": duration(cost["seconds"]), **counts})
    if profile:
        profile.print_stats("cumulative")
    print(tables.markdown())


if __name__ == "__main__":
    main()
