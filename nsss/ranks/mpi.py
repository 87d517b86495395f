"""A team of MPI's ranks. Importing this starts MPI."""

import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numba
import numpy as np
from mpi4py import MPI

from nsss.cores import usable_cores
from nsss.cuda import runtime
from nsss.errors import NsssError
from nsss.parameters import Array
from nsss.ranks.nccl import NcclSwap
from nsss.ranks.passes import ExchangedPasses, Passes
from nsss.ranks.team import Team, Value
from nsss.stages.backend import Backend

SECONDS_PER_NAP = 0.02
SECONDS_FOR_LAST_WORDS = (
    0.2  # a launcher that is told to abort drops the output that it has not yet passed on
)


class MpiTeam(Team):
    """See `Team`. Making one takes this rank's GPU and its share of the machine's cores."""

    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD
        self._machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.rank, self.size, self.on_this_machine = self._world.rank, self._world.size, self._machine.size
        runtime.take_turn(self._machine.rank)
        # A launcher may or may not have bound each rank to cores of its own.
        cores = usable_cores()
        sharers = sum(not cores.isdisjoint(theirs) for theirs in self._machine.allgather(cores))
        if "NUMBA_NUM_THREADS" not in os.environ:
            numba.set_num_threads(max(min(len(cores) // sharers, numba.get_num_threads()), 1))
        self._has_ordered = False

    def passes(self, backend: Backend) -> Passes:
        swap = NcclSwap(self) if backend.name == "cuda" else self._swap
        return ExchangedPasses(backend, self.rank, self.size, self._swap_counts, swap)

    def gather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def collect(self, value: Value) -> list[Value]:
        return self._world.gather(value) or []

    def deal(self, values: Sequence[Value]) -> Value:
        return self._world.scatter(values)

    def ordering(self, order: object) -> AbstractContextManager[None]:
        if self.rank:
            return nullcontext()
        self._pass_on(order)
        return self._all_or_none()

    def orders(self) -> Iterator[Any]:
        return iter(self._pass_on, None)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Around all that a rank does. However the leader ends, the others end too."""
        if self.rank:
            with self._all_or_none():
                yield
            return
        try:
            yield
        finally:
            self._pass_on(None)

    def _pass_on(self, order: object = None) -> Any:
        if not self._has_ordered:
            # MPI spins while it waits, and the leader may first need minutes of every core to find poses.
            ready, self._has_ordered = self._world.Ibarrier(), True
            while not ready.Test():
                time.sleep(SECONDS_PER_NAP)
        return self._world.bcast(order)

    @contextmanager
    def _all_or_none(self) -> Iterator[None]:
        """The other ranks are waiting for this one's data, so an error must end them all."""
        try:
            yield
        except BaseException as error:
            expected = isinstance(error, NsssError | MemoryError | OSError | KeyboardInterrupt)
            cause = traceback.format_exc()
            if expected:
                cause = str(error) if isinstance(error, NsssError) else f"{type(error).__name__}: {error}"
            place = f"Rank {self.rank} of {self.size}, on {MPI.Get_processor_name()}"
            logging.getLogger(__name__).error("%s, has stopped the run. %s", place, cause)
            sys.stderr.flush()
            time.sleep(SECONDS_FOR_LAST_WORDS)
            self._world.Abort(1)

    def _swap_counts(self, sent: list[int]) -> list[int]:
        received = np.empty(self.size, np.int64)
        self._world.Alltoall(np.array(sent, np.int64), received)
        return received.tolist()

    def _swap(self, outgoing: Array, sent: list[int], incoming: Array, received: list[int]) -> None:
        width = outgoing.shape[1]
        self._world.Alltoallv(
            [outgoing, [rows * width for rows in sent]], [incoming, [rows * width for rows in received]]
        )
