"""A team of MPI's ranks. Importing this starts MPI."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import numba
import numpy as np
from mpi4py import MPI

from nsss.cores import usable_cores
from nsss.cuda import runtime
from nsss.errors import NsssError
from nsss.parameters import Array
from nsss.ranks.exchange import Exchange
from nsss.ranks.nccl import NcclSwap
from nsss.stages.backend import Backend, Sharding
from nsss.team import Team, Value

SECONDS_PER_NAP = 0.02
SECONDS_FOR_LAST_WORDS = 0.2  # on an abort, a launcher drops the output that it has not yet passed on
SECONDS_FOR_THE_LEADER = 1.0  # to speak first, so that an error which every rank meets is told once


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

    def shared(self, backend: Sharding) -> Backend:
        swap = NcclSwap(self) if backend.name == "cuda" else self._swap
        return cast(Backend, Exchange(backend, self, self._swap_counts, swap))

    def allgather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def gather(self, value: Value) -> list[Value]:
        return self._world.gather(value) or []

    def scatter(self, values: Sequence[Value]) -> Value:
        return self._world.scatter(values)

    @contextmanager
    def ordering(self, order: object) -> Iterator[None]:
        with self._all_or_none():
            if self.rank == 0:
                self._pass_on(order)
            yield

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
            with self._all_or_none():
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
            try:
                time.sleep(SECONDS_FOR_THE_LEADER if self.rank else 0)
                place = f"Rank {self.rank} of {self.size}, on {MPI.Get_processor_name()}"
                print(f"Error: {place}, has stopped the run. {_cause(error)}", file=sys.stderr, flush=True)
                time.sleep(SECONDS_FOR_LAST_WORDS)
            finally:  # even after a second Ctrl-C, or with no terminal left to tell
                self._world.Abort(1)
                os._exit(1)  # MPICH's abort only asks the launcher, and may return before that has acted

    def _swap_counts(self, sent: list[int]) -> list[int]:
        received = np.empty(self.size, np.int64)
        self._world.Alltoall(np.array(sent, np.int64), received)
        return received.tolist()

    def _swap(self, outgoing: Array, sent: list[int], incoming: Array, received: list[int]) -> None:
        row = _row_of(outgoing.shape[1])
        self._world.Alltoallv([outgoing, sent, row], [incoming, received, row])


@cache
def _row_of(floats: int) -> MPI.Datatype:
    """Before MPI 4 a count has 32 bits: enough for the rows of any model, but not for their numbers."""
    return MPI.FLOAT.Create_contiguous(floats).Commit()


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "It was interrupted."
    if isinstance(error, MemoryError):
        return (
            "Memory ran out. Continue from the last checkpoint with --resume and more memory or machines, "
            "or start again with a lower --components or --max-size."
        )
    if isinstance(error, NsssError | OSError):
        return str(error)
    return "".join(traceback.format_exception(error))
