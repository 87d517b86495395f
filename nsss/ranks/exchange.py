"""A step's stages on several ranks: splats travel to the rank that draws their view, and their sums back."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from nsss.autodiff.projection import Viewpoint
from nsss.parameters import Array
from nsss.stages.backend import Sharding, Splats, Visibility
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings
from nsss.team import Team

# (outgoing, rows to each rank, incoming, rows from each rank), for arrays on the device
Swap: TypeAlias = Callable[[Array, list[int], Array, list[int]], None]

HEADROOM = 1.125


class Exchange:
    """A `Backend` whose first and last stage span the ranks. The others are this rank's own.

    `swap_counts` turns the rows that go to each rank into the rows that come from each.
    """

    def __init__(
        self, backend: Sharding, team: Team, swap_counts: Callable[[list[int]], list[int]], swap: Swap
    ) -> None:
        self._backend, self._team, self._swap_counts, self._swap = backend, team, swap_counts, swap
        self._incoming: Array = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> Splats:
        """A rank past the last view gets that view, with no splat in it."""
        outgoing, sent, self._shard = self._backend.pack(table, count, views)
        self.sent = sent + [0] * (self._team.size - len(views))
        self.received = self._swap_counts(self.sent)
        rows = sum(self.received)
        if self._incoming is None or rows > len(self._incoming):
            self._incoming = self._backend.zeros((int(rows * HEADROOM) + 1, outgoing.shape[1]))
        self._swap(outgoing, self.sent, self._incoming[:rows], self.received)
        return self._backend.adopt(self._incoming[:rows], views[min(self._team.rank, len(views) - 1)])

    def update(self, seen: Visibility, tables: Tables, settings: StepSettings, step: int, seed: int) -> Array:
        """On the sum of the views' gradients. Returns this shard's share of each view's."""
        self._swap(self._backend.sum_rows(seen), self.received, self._shard.sums, self.sent)
        return self._backend.update(self._shard, tables, settings, step, seed)
