"""The toys' signed distance, sampled on a lattice, and the compiled loops that read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numba import njit
from scipy.ndimage import distance_transform_edt

from nsss.sample.toys import Part

REACH = 8  # distances are exact up to this many cells from a surface, and a lower bound farther out
TOUCHING, SHORTEST_STEP = np.float32(0.05), np.float32(0.4)  # cells
ONE, MISSED = np.float32(1), np.float32(1e9)
BUNDLE = 256
CORNERS = tuple(product((np.uint32(0), np.uint32(1)), repeat=3))

compiled = njit(nogil=True, fastmath=True, error_model="numpy")


@dataclass(frozen=True, eq=False)
class Lattice:
    corner: np.ndarray  # (3,): where cell (0, 0, 0) lies
    cell: float  # the spacing
    distances: np.ndarray  # (x, y, z) float32, in cells
    owners: np.ndarray  # (x, y, z): the index of the nearest part

    @classmethod
    def of(cls, parts: Sequence[Part], cell: float) -> "Lattice":
        lows = np.array([np.subtract(shape.centre, shape.half_size) for shape, _ in parts])
        highs = np.array([np.add(shape.centre, shape.half_size) for shape, _ in parts])
        corner = lows.min(axis=0) - 4 * cell
        counts = ((highs.max(axis=0) - corner) / cell).astype(int) + 6
        distances, owners = np.full(counts, REACH, np.float32), np.zeros(counts, np.int16)
        starts = (((lows - corner) / cell).astype(int) - REACH).clip(0)
        stops = (((highs - corner) / cell).astype(int) + REACH + 1).clip(0, counts)
        for index, (shape, paint) in enumerate(parts):
            near = tuple(map(slice, starts[index], stops[index]))
            offsets = zip(np.ogrid[near], corner - shape.centre, strict=True)
            distance = shape.distance(
                [(steps * cell + offset).astype(np.float32) for steps, offset in offsets]
            )
            distance /= cell
            if paint is None:
                np.maximum(distances[near], -distance, out=distances[near])
            else:
                owners[near][distance < distances[near]] = index
                np.minimum(distances[near], distance, out=distances[near])
        _lengthen_far_distances(distances)
        return cls(corner.astype(np.float32), cell, distances, owners)

    def in_cells(self, points: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((points - self.corner) / self.cell, np.float32)

    def depths(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How far each of (n, 3) unit rays goes before it meets a toy, or infinity."""
        origins = np.broadcast_to(self.in_cells(origins), directions.shape).copy()
        cells = _march(self.distances, origins, np.ascontiguousarray(directions, np.float32))
        return np.where(cells == MISSED, np.inf, cells * self.cell)


def _lengthen_far_distances(distances: np.ndarray) -> None:
    """Raise the capped distances to a bound from a coarser lattice, so that rays cross the air quickly."""
    step = 4
    slack = 2.2  # coarse cells: rounding each end of a distance to that lattice can add this much
    coarse = distance_transform_edt(distances[::step, ::step, ::step] > step)
    bound = step * (coarse - slack).astype(np.float32)
    bound[bound < REACH] = -np.inf
    for offsets in product(range(step), repeat=2):
        lines = distances[offsets[0] :: step, offsets[1] :: step]
        np.maximum(lines, bound.repeat(step, axis=2)[tuple(map(slice, lines.shape))], out=lines)


@compiled
def _march(distances: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Sphere tracing: a step as long as the distance to the nearest surface cannot pass through one.

    The rays of a bundle take their steps in turns, so that each one's wait for memory overlaps the others'.
    """
    depths = np.empty(len(directions), np.float32)
    going, ends = np.empty(BUNDLE, np.uint64), np.empty(BUNDLE, np.float32)
    for first in range(0, len(directions), BUNDLE):
        count = 0
        for ray in range(first, min(first + BUNDLE, len(directions))):
            enters, leaves = 0.0, 1e6
            for axis in range(3):
                start, pace = origins[ray, axis], 1 / (directions[ray, axis] + 1e-12)
                low, high = (0.5 - start) * pace, (distances.shape[axis] - 1.5 - start) * pace
                enters, leaves = max(enters, min(low, high)), min(leaves, max(low, high))
            depths[ray] = enters if enters < leaves else MISSED
            going[count], ends[count] = ray, leaves
            count += enters < leaves
        while count:
            stepping, count = count, 0
            for slot in range(stepping):
                ray, end = going[slot], ends[slot]
                depth = depths[ray]
                i, x = _split(origins[ray, 0] + depth * directions[ray, 0])
                j, y = _split(origins[ray, 1] + depth * directions[ray, 1])
                k, z = _split(origins[ray, 2] + depth * directions[ray, 2])
                distance = np.float32(0)
                for di, dj, dk in CORNERS:
                    distance += _weight(x, y, z, di, dj, dk) * distances[i + di, j + dj, k + dk]
                arrived = distance < TOUCHING
                depth += distance if arrived else max(distance, SHORTEST_STEP)
                inside = depth < end
                depths[ray] = depth if inside or arrived else MISSED
                going[count], ends[count] = ray, end
                count += inside & (not arrived)
    return depths


@compiled
def interpolate(rows: np.ndarray, table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Trilinear interpolation at (n, 3) positions. Lattice point i, j, k holds `table[rows[i, j, k]]`."""
    values = np.empty((len(cells), table.shape[1]), np.float32)
    for point in range(len(cells)):
        (i, x), (j, y), (k, z) = _split(cells[point, 0]), _split(cells[point, 1]), _split(cells[point, 2])
        for channel in range(table.shape[1]):
            value = np.float32(0)
            for di, dj, dk in CORNERS:
                value += _weight(x, y, z, di, dj, dk) * table[rows[i + di, j + dj, k + dk], channel]
            values[point, channel] = value
    return values


@compiled
def _split(coordinate: np.float32) -> tuple[np.uint32, np.float32]:
    """The cell and the place within it. An unsigned index spares Numba's test for a negative one."""
    cell = np.uint32(coordinate)
    return cell, coordinate - np.float32(cell)


@compiled
def _weight(x: np.float32, y: np.float32, z: np.float32, di: int, dj: int, dk: int) -> np.float32:
    """A cell corner's share in trilinear interpolation."""
    return (x if di else ONE - x) * (y if dj else ONE - y) * (z if dk else ONE - z)
