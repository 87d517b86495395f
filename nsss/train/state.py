"""All that a run has learned so far. A checkpoint is every rank's state and the settings."""

import numpy as np

from nsss.config import Config
from nsss.corrections.learning import Corrections
from nsss.devices import open_backend
from nsss.exposures import Exposures
from nsss.files.provenance import Provenance
from nsss.normalisation import Normalisation
from nsss.parameters import Array, on_host
from nsss.primitives import LANES
from nsss.stages.table import blocks_for, empty_tables
from nsss.team import ALONE, Team
from nsss.train.additions import most_components

COLUMNS_AT_ONCE = 6  # so that moving rows needs little spare memory


class State:
    """The components, in normalised coordinates, with the optimiser's history. Its tables start as zeros."""

    def __init__(
        self,
        config: Config,
        total: int,
        normalisation: Normalisation,
        corrections: Corrections | None = None,
        team: Team = ALONE,
    ) -> None:
        backend = open_backend(config.device)
        self.xp, self.team, self.normalisation, self.corrections = (
            backend.xp,
            team,
            normalisation,
            corrections,
        )
        self.capacity = -(-most_components(config) // team.size)  # of the largest shard
        self.tables = empty_tables(backend.zeros, self.capacity)
        self.total = total  # of components, on all the ranks
        self.step, self.seconds = 0, 0.0  # photos seen, and the time spent on them
        self.provenance: Provenance | None = None  # of the finished model
        self.exposures = Exposures()  # that hold where none are learned
        self.whole = True  # false while rows are being moved, when the tables must not be used
        if corrections:  # in float64 a few float32 shares add exactly, whichever rank held which
            corrections.pending = self.xp.asarray(corrections.pending * (team.rank == 0), "float64")

    @property
    def count(self) -> int:
        """The components in these tables."""
        return self.team.portion(self.total)

    def read(self, table: Array, columns: range) -> Array:
        """Some columns of one of the tables, as a (count, columns) array on the device."""
        blocks = table[: blocks_for(self.count), columns.start : columns.stop]
        return blocks.transpose(0, 2, 1).reshape(-1, len(columns))[: self.count]

    def keep(self, indices: Array) -> None:
        """Keep the components that a mask or indices pick, with their history. A repeated index clones."""
        xp, indices = self.xp, self.xp.asarray(indices)
        indices = xp.flatnonzero(indices) if indices.dtype == bool else indices
        count = len(indices)
        if not (0 < count <= self.capacity and indices.dtype.kind == "i" and indices.ndim == 1):
            raise ValueError(f"keep takes from 1 to {self.capacity:,} integers")
        if indices.min() < 0 or indices.max() >= self.count:
            raise IndexError(f"there are only {self.count:,} components to keep")
        blocks, (last_block, lane) = blocks_for(count), divmod(count, LANES)
        sources = xp.concatenate([indices, xp.zeros(-count % LANES, "int64")]).reshape(blocks, 1, LANES)
        self.whole = False
        for table in self.tables:
            columns = table.shape[1]
            starts = sources // LANES * (columns * LANES) + sources % LANES
            for first in range(0, columns, COLUMNS_AT_ONCE):
                last = min(first + COLUMNS_AT_ONCE, columns)
                table[:blocks, first:last] = table.ravel()[
                    starts + xp.arange(first, last).reshape(-1, 1) * LANES
                ]
            table[last_block:blocks, :, lane:] = table[blocks : blocks_for(self.count)] = 0
        self.total, self.whole = self.total + count - self.count, True

    def pending_gradients(self) -> np.ndarray:
        """What the corrections have yet to learn from, summed over the ranks."""
        assert self.corrections
        return np.sum(self.team.allgather(on_host(self.corrections.pending)), axis=0)
