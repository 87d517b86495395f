"""The most that the device can do: bytes streamed through its memory, and multiply-adds."""

import math
import time
from typing import NamedTuple

import numba
import numpy as np

from benchmarks.stopwatch import wait_for
from nsss.cpu.lanes import filled
from nsss.primitives import LANES, formula

TRIES = 5
UNROLLED = 32
CPU_CHAINS = (6, 12)  # enough to hide an FMA's latency within AVX2's registers, and within AVX-512's
GPU_CHAINS, GPU_THREADS, GPU_THREADS_PER_ROUND = 8, 256, 512


class Peaks(NamedTuple):
    """A second's worth. Bytes read and bytes written both count, and an FMA is two operations."""

    bytes: float
    operations: float


UNKNOWN = Peaks(math.nan, math.nan)


def measure_peaks(backend, scale):
    def best_rate(amount, run):
        seconds = []
        for _ in range(TRIES):
            started = time.perf_counter()
            run()
            wait_for(backend)
            seconds.append(time.perf_counter() - started)
        return amount / min(seconds)

    stream, multiply_adds = (_on_gpu if backend.name == "cuda" else _on_cpu)(backend.xp, scale)
    return Peaks(best_rate(*stream), max(best_rate(*each) for each in multiply_adds))


@formula
def _multiply_add(chains, factor):
    for _ in range(UNROLLED):
        chains = tuple(value * factor + factor for value in chains)
    return chains


def _on_cpu(xp, scale):
    numbers = xp.ones(scale.streamed_bytes // 4, "float32")
    workers, rounds = numba.get_num_threads(), 100 * scale.fma_rounds

    @numba.njit(parallel=True)
    def stream(numbers):  # in place, as the optimiser works: a copy would also read what it overwrites
        for index in numba.prange(len(numbers)):
            numbers[index] += np.float32(1)

    def multiply_adds(chains):
        load = formula(lambda memory: tuple(filled(memory, memory[chain]) for chain in range(chains)))

        @formula
        def store(memory, values):
            memory[0] = sum(values)

        @numba.njit
        def on_one_core(memory):
            values = load(memory)
            for _ in range(rounds):
                values = _multiply_add(values, memory[-1])
            store(memory, values)

        @numba.njit(parallel=True)
        def run(memories):
            for worker in numba.prange(workers):
                on_one_core(memories[worker])

        memories = xp.full((workers, 2 * LANES), 0.5, "float32")
        return 2 * workers * rounds * UNROLLED * chains * LANES, lambda: run(memories)

    return (2 * numbers.nbytes, lambda: stream(numbers)), map(multiply_adds, CPU_CHAINS)


def _on_gpu(xp, scale):
    from nsss.cuda.kernel import kernel
    from nsss.cuda.language import Floats, grid_index

    load = formula(lambda memory, index: tuple(memory[index] + chain for chain in range(GPU_CHAINS)))
    total = formula(lambda values: sum(values))

    @kernel(GPU_THREADS)
    def multiply_adds(numbers: Floats, factor: float, rounds: int) -> None:
        values = load(numbers, grid_index())
        for _ in range(rounds):
            values = _multiply_add(values, factor)
        numbers[grid_index()] = total(values)

    source, target = (xp.ones(scale.streamed_bytes // 4, "float32") for _ in range(2))
    threads, rounds = GPU_THREADS_PER_ROUND * scale.fma_rounds, scale.fma_rounds

    def copy():
        target[...] = source

    operations = 2 * threads * rounds * UNROLLED * GPU_CHAINS
    return (2 * source.nbytes, copy), [
        (operations, lambda: multiply_adds.launch_over(threads, target, 0.5, rounds))
    ]
