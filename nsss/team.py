"""What training asks of its fellow processes, and the answers when it has none. The words are MPI's."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from nsss.stages.backend import Backend, Sharding

Value = TypeVar("Value")

RANK_STRIDE = 1_327_217_885  # odd, and 2³¹ over the golden ratio


class Team:
    """One process alone. `MpiTeam` gives the same methods to several, which must all call them alike.

    Rank 0 leads: it runs the program that one process would, and the others do as its orders say.
    """

    rank, size = 0, 1
    on_this_machine = 1  # ranks, this one included

    def portion(self, total: int) -> int:
        """How many of `total` things this rank holds, when they are dealt out like cards."""
        return len(range(self.rank, total, self.size))

    def own_seed(self, seed: int) -> int:
        """Shards number their components alike, and must not draw alike."""
        return (seed + self.rank * RANK_STRIDE) % 2**31

    def shared(self, backend: Sharding) -> Backend:
        """Stages that take in the whole team's components."""
        return backend

    def allgather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        return [value]

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value on the leader, and none on the others."""
        return [value]

    def scatter(self, values: Sequence[Value]) -> Value:
        """This rank's one of the leader's values."""
        return values[0]

    def broadcast(self, value: Value | None) -> Value:
        """The leader's value."""
        return self.scatter([value] * self.size)  # type: ignore[return-value]

    def ordering(self, order: object) -> AbstractContextManager[None]:
        """Around work that all ranks do together. On the leader, it first sends the others the order."""
        return nullcontext()

    def orders(self) -> Iterator[Any]:
        """On a follower: the leader's orders, until it has no more."""
        return iter(())


ALONE = Team()
