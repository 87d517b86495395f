"""Neighbours in space stay together in memory, so that a camera sees most of a block or none of it."""

from types import ModuleType

import numpy as np

from nsss.parameters import Array

BITS = 10  # per axis

# Each number of `BITS` bits, with two zeros after each bit.
DILATED = np.sum([((np.arange(1 << BITS) >> bit) & 1) << (3 * bit) for bit in range(BITS)], axis=0)


def morton_order(points: Array, xp: ModuleType) -> Array:
    """The order of (n, 3) points along a Z-curve."""
    offsets = xp.ascontiguousarray(points.T) - xp.median(points[:: len(points) // 1000 + 1], axis=0)[:, None]
    distances = abs(offsets).max(axis=0)
    # Draw far points in, or they would leave only a few cells for all the rest.
    contracted = offsets / (distances + 2 * xp.median(distances) + 1e-30)
    x, y, z = xp.asarray(DILATED)[(xp.nan_to_num(contracted + 1) * (((1 << BITS) - 1) / 2)).astype("int32")]
    return xp.sort((x | y << 1 | z << 2) << 32 | xp.arange(len(points))) & 0xFFFFFFFF
