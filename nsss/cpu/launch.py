"""Compile CPU kernels, keep them on disk, and spread their tasks over the cores."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

from nsss.primitives import Integer, Memory, Static, formula
from nsss.primitives.cache import keep_on_disk
from nsss.primitives.traced import Traced

# Kernels allocate nothing, so they can do without reference counts, which every core would contend for.
subroutine = register_jitable(error_model="numpy", _nrt=False)

# Numba's portable thread pool aborts the process if two Python threads enter it at once.
_POOL = threading.Lock()

MAX_WORKERS = int(numba.config.NUMBA_NUM_THREADS)  # the count in use can rise to this between two stages


class _CompileNotice(event.Listener):
    """Says once why the program waits. Loading from the cache is no compile event."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not _CompileNotice.given:
            _CompileNotice.given = True
            logging.getLogger(__name__).info(
                "Compiling the kernels for this processor, once per installation."
            )

    def on_end(self, _: event.Event) -> None:
        pass


def worker_count() -> int:
    return int(numba.get_num_threads())


@formula
def _claim(counter: Memory) -> Integer:
    """Take the next number from a counter that all workers share."""
    return Traced(
        counter.builder, counter.builder.atomic_rmw("add", counter.pointer, counter.element(1), "monotonic")
    )


@intrinsic
def _address_of(typing_context: Any, kind: Any) -> Any:
    """A pointer to a copy on the stack. `prange` has no other way to hand its workers nested tuples."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(
            builder, context.data_model_manager[kind].as_data(builder, values[0])
        )

    return numba.types.CPointer(kind)(kind), lower


def parallel(task: Callable[..., None]) -> Callable[..., None]:
    """Turn `task(job, index, worker, *statics)` into `run(count, job, *statics)`, for indices 0 to count − 1.

    Idle workers take the next index, so a task's result must not depend on `worker`: that only picks scratch.
    """
    task = subroutine(task)

    @cache
    def kernel_for(*statics: Static) -> Any:
        fixed = formula(lambda: statics)

        def run_tasks(count: int, job: Any, workers: int, counter: np.ndarray) -> None:
            shared = _address_of(job)  # the caller keeps the job's arrays alive
            for worker in numba.prange(workers):
                index = _claim(counter)
                while index < count:
                    task(shared[0], index, np.int64(worker), *fixed())
                    index = _claim(counter)

        run_tasks.__qualname__ = "_".join([task.__name__, *map(str, statics)])  # names its file in the cache
        kernel = numba.njit(run_tasks, parallel=True, nogil=True)
        keep_on_disk(kernel, "cpu")
        return kernel

    def run(count: int, job: Any, *statics: Static) -> None:
        with _POOL:
            kernel = kernel_for(*statics)
            with (
                nullcontext()
                if kernel.overloads
                else event.install_listener("numba:compile", _CompileNotice())
            ):
                kernel(count, job, worker_count(), np.zeros(1, np.int64))

    return run
