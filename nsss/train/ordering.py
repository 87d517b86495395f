"""Keep neighbours in space together in memory, so that a camera sees most of a block or none of it."""

from types import ModuleType

import numpy as np

from nsss.primitives import LANES
from nsss.stages.table import MEAN, blocks_for
from nsss.train.state import State

BITS = 10  # per axis
COLUMNS_AT_ONCE = 6  # so that reordering needs little spare memory

# Each number of `BITS` bits, with two zeros after each bit.
DILATED = np.sum([((np.arange(1 << BITS) >> bit) & 1) << (3 * bit) for bit in range(BITS)], axis=0)


def morton_order(points: np.ndarray) -> np.ndarray:
    """The order of (n, 3) points along a Z-curve."""
    offsets = np.ascontiguousarray(points.T) - np.median(points[:: len(points) // 1000 + 1], axis=0)[:, None]
    distances = np.abs(offsets).max(axis=0)
    # Draw far points in, or they would leave only a few cells for all the rest.
    contracted = offsets / (distances + 2 * np.median(distances) + 1e-30)
    x, y, z = DILATED[(np.nan_to_num(contracted + 1) * (((1 << BITS) - 1) / 2)).astype(np.int32)]
    return np.sort((x | y << 1 | z << 2) << 32 | np.arange(len(points))) & 0xFFFFFFFF


def reorder(state: State, xp: ModuleType) -> None:
    blocks, order = blocks_for(state.count), morton_order(state.read(state.tables.parameters, MEAN))
    sources = xp.asarray(np.concatenate([order, np.arange(state.count, blocks * LANES)])).reshape(
        blocks, 1, LANES
    )
    state.whole = False
    for table in state.tables:
        columns = table.shape[1]
        starts = sources // LANES * (columns * LANES) + sources % LANES
        for first in range(0, columns, COLUMNS_AT_ONCE):
            last = min(first + COLUMNS_AT_ONCE, columns)
            table[:blocks, first:last] = table.ravel()[starts + xp.arange(first, last).reshape(-1, 1) * LANES]
    state.whole = True
