"""A training step: stage by stage against its floors, whole, on one core, and in memory."""

import math
import time
import tracemalloc
from statistics import fmean

import numba
import pytest

from benchmarks.census import census
from benchmarks.floors import work_of_stages
from benchmarks.stopwatch import STAGES, Stopwatch
from benchmarks.tables import duration, figure, percentage
from benchmarks.workloads import take_steps
from nsss.cpu import launch
from nsss.train.schedule import MIN_CORRECTION_INTERVAL, relocation_rounds

STEP = """A step
Trained models at SH degree 3, without relocation. *Visible* is the share of the components in view.
*Blends* are the splats that a pixel takes, from a sample of pixels. *Serial* is the share of a step
outside the parallel kernels."""
STAGE = """Stages
A floor is the longer of two times: the stage's inputs and outputs at the machine's bandwidth, and its
additions, multiplications and divisions at the machine's FMA rate. What fits in a cache can beat it.
*Serial* is a share of the step."""
MEMORY = """Memory
The most that training's arrays take on the device, without the photos."""


@pytest.fixture(scope="session")
def step_seconds():
    """On all cores, by workload."""
    return {}


def time_step(measure, workload):
    trainer, steps = workload.trainer(), workload.round_steps
    take_steps(trainer, 1)
    return measure(lambda: take_steps(trainer, steps)) / steps


def test_step(measure, workload, tables, step_seconds):
    seconds = step_seconds[str(workload)] = time_step(measure, workload)
    tables.add(STEP, workload.label, {"step": duration(seconds)})
    if workload.case == workload.scene.scale.headline:
        tables.summarise(f"a step: {workload}", duration(seconds))


def test_step_with_corrections(workload, tables):
    """The two trainers take turns, so that a change in the machine's speed falls on both."""
    trainers = workload.trainer(exposure=False, refine_poses=False), workload.trainer()
    seconds = [0.0, 0.0]
    for turn in range(1 + MIN_CORRECTION_INTERVAL // len(workload.views)):
        for which, trainer in enumerate(trainers):
            started = time.perf_counter()
            take_steps(trainer, workload.round_steps)
            seconds[which] += (time.perf_counter() - started) * (turn > 0)
    if not workload.scene.scale.sample:  # at toy size the clock says nothing
        tables.add(STEP, workload.label, {"corrections add": percentage(seconds[1] / seconds[0] - 1)})


def test_step_on_one_core(measure, workload, device, tables, step_seconds):
    if device != "cpu":
        pytest.skip("only a CPU has cores to leave idle")
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        seconds = time_step(measure, workload)
    finally:
        numba.set_num_threads(threads)
    gain = figure(seconds / step_seconds.get(str(workload), math.nan), "×")
    tables.add(STEP, workload.label, {"on one core": duration(seconds), f"gain from {threads} cores": gain})


def test_stages(benchmark, measure, workload, device, peaks, tables, monkeypatch):
    trainer, steps, rounds = workload.trainer(), workload.round_steps, []
    watch = Stopwatch(trainer)
    monkeypatch.setattr(launch, "_POOL", watch.pool)

    def run():
        started = time.perf_counter()
        take_steps(trainer, steps)
        rounds.append(time.perf_counter() - started)

    take_steps(trainer, 1)
    measure(run, warmed=watch.reset)
    seconds = benchmark.extra_info["stages"] = {stage: watch.seconds(stage) for stage in STAGES}
    step = fmean(rounds[1:]) / steps if device == "cpu" else sum(seconds.values())

    drawn = census(workload.model, workload.cameras)
    _, _, settings, *_ = watch.arguments["update"]
    for stage, work in work_of_stages(drawn, device, lazy_colour=settings.lazy_colour).items():
        cells = {
            "time": duration(seconds[stage]),
            "share": percentage(seconds[stage] / step),
            "MB": figure(work.bytes / 1e6),
            "MFLOP": figure(work.operations / 1e6),
            "floor": duration(work.floor(peaks)),
            "time / floor": figure(seconds[stage] / work.floor(peaks)),
        }
        if device == "cpu":
            cells["serial"] = percentage(watch.serial_seconds(stage) / step)
        tables.add(STAGE, workload.label | {"stage": stage}, cells)

    cells = {
        "visible": percentage(drawn.visible / drawn.components),
        "blends": figure(drawn.blends / drawn.pixels),
    }
    if device == "cpu":
        parallel = sum(seconds[stage] - watch.serial_seconds(stage) for stage in STAGES)
        cells["serial"] = percentage(1 - parallel / step)
    tables.add(STEP, workload.label, cells)


def test_relocation(measure, headline, tables):
    trainer = headline.trainer()
    take_steps(trainer, headline.round_steps)
    rounds = relocation_rounds(trainer.config)
    trainer.state.step = rounds[-2]
    seconds = measure(lambda: take_steps(trainer, 1), once=True)
    tables.summarise(f"a step that relocates (1 in {rounds.step}): {headline}", duration(seconds))


def test_memory(headline, device, tables):
    label, photo_bytes = headline.label, sum(photo.texels.nbytes for photo in headline.photos)
    if device == "cpu":
        take_steps(headline.trainer(), 1)  # loads the kernels, which are no arrays
        tracemalloc.start()
        trainer = headline.trainer()
        tracemalloc.reset_peak()

        def peak():
            return tracemalloc.get_traced_memory()[1]
    else:
        trainer = headline.trainer()
        pool = trainer.backend.xp.get_default_memory_pool()
        pool.free_all_blocks()
        others = pool.total_bytes() - sum(table.nbytes for table in trainer.state.tables)

        def peak():  # the pool keeps all that it has ever handed out
            return pool.total_bytes() - others - photo_bytes

    try:
        take_steps(trainer, len(headline.cameras))
        stepping = peak()
        trainer.state.step = relocation_rounds(trainer.config)[-1]
        take_steps(trainer, 1)
        relocation = peak()
    finally:
        tracemalloc.stop()
    tables.add(
        MEMORY, label, {"steps": figure(stepping / 1e9, " GB"), "relocation": figure(relocation / 1e9, " GB")}
    )
    tables.summarise(f"peak memory of training: {headline}", figure(relocation / 1e9, " GB"))
