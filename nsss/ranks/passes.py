"""The first and last stage of a step, between which splats and their moments may change ranks."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from nsss.autodiff.projection import Viewpoint
from nsss.parameters import Array
from nsss.stages.backend import MOMENT_FLOATS, SPLAT_FLOATS, Backend
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings

# (outgoing, rows to each rank, incoming, rows from each rank), for arrays on the device
Swap: TypeAlias = Callable[[Array, list[int], Array, list[int]], None]

HEADROOM = 1.125


class Passes(Protocol):
    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> None:
        """Leave each view's splats in the back end of the rank with its number. Later ranks may get none."""

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        """Once the back ends have summed their moments: one step on the sum of the views' gradients."""

    def view_gradients(self) -> Array:
        """After `update`: this rank's share of each view's flattened `ViewGradient`."""


class LocalPasses:
    """With one rank, the splats stay where they are made."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> None:
        self._backend.project(table, count, *views)

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        self._backend.update(tables, settings, step, seed)

    def view_gradients(self) -> Array:
        return self._backend.view_gradients()


class ExchangedPasses:
    """`swap_counts` turns the rows that go to each rank into the rows that come from each."""

    def __init__(
        self,
        backend: Backend,
        rank: int,
        ranks: int,
        swap_counts: Callable[[list[int]], list[int]],
        swap: Swap,
    ) -> None:
        self._backend, self._shard, self._rank, self._ranks = backend, backend.shard(), rank, ranks
        self._swap_counts, self._swap = swap_counts, swap
        self._incoming = backend.zeros((1, SPLAT_FLOATS))

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> None:
        splats, sent = self._shard.project(table, count, views)
        self._sent = sent + [0] * (self._ranks - len(views))
        self._received, self._blends = self._swap_counts(self._sent), self._rank < len(views)
        if (rows := sum(self._received)) > len(self._incoming):
            self._incoming = self._backend.zeros((int(rows * HEADROOM), SPLAT_FLOATS))
        self._swap(splats, self._sent, self._incoming[:rows], self._received)
        if self._blends:
            self._backend.adopt(self._incoming[:rows], views[self._rank])

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        moments = self._backend.moments() if self._blends else self._backend.zeros((0, MOMENT_FLOATS))
        self._swap(moments, self._received, self._shard.returned_moments(), self._sent)
        self._shard.update(tables, settings, step, seed)

    def view_gradients(self) -> Array:
        return self._shard.view_gradients()
