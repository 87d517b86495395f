"""What the bytes of Niantic's .spz mean.

The format's axes are right-up-back ("rub"), but some programs keep a PLY's right-down-forward ("rdf").
"""

import math
import os
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from nsss.errors import NsssError
from nsss.files.quantised import gaussians, to_bytes, unit_quaternions
from nsss.files.spz_container import (
    ANTIALIASED,
    RIGHT_DOWN_FORWARD,
    Header,
    Packed,
    Streams,
    read_packed,
    write_packed,
)
from nsss.parameters import Components

SpzAxes: TypeAlias = Literal["rub", "rdf"]

VERSION = 2  # the newest that every reader of the format opens
COLOUR_SCALE = 0.15
HARMONIC_STEP = 4  # in bytes. Fewer distinct values compress better.
MIN_LOG_SCALE, LOG_SCALE_STEP = -10.0, 1 / 16
MAX_LOG_SCALE = MIN_LOG_SCALE + 255 * LOG_SCALE_STEP
MAX_FIXED, MAX_FRACTIONAL_BITS = 2**23 - 1, 23
STEPS_PER_SIZE = 16  # positions are fine enough if a small component is this many of their steps long
MAX_STRAYS = 0.001  # the share of components that may be left out, to keep the others' positions fine

# Half a turn about x takes either set of axes to the other.
FLIP = np.array([1, -1, -1], np.float32)
QUATERNION_FLIP = np.array([1, *FLIP], np.float32)
HARMONICS_FLIP = np.array([-1, -1, 1, -1, 1, 1, -1, 1, -1, 1, -1, -1, 1, -1, 1], np.float32).repeat(3)

# Half a turn about its own x, y or z axis leaves a Gaussian as it was. Row k brings part k of q to the front.
HALF_TURNS = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
HALF_TURN_SIGNS = np.array([[1, 1, 1, 1], [-1, 1, 1, -1], [-1, -1, 1, 1], [-1, 1, -1, 1]], np.float32)


class Grid(NamedTuple):
    """Where the format's fixed-point numbers lie. A point p is stored as (p − centre) · scale."""

    centre: np.ndarray
    scale: float
    fractional_bits: int
    holds: np.ndarray  # which components lie on it


def grid_for(parameters: Components) -> Grid:
    """The model stays where it is and keeps its size, unless 24-bit positions or 8-bit scales forbid it."""
    if not len(parameters):
        return Grid(np.zeros(3), 1.0, 12, np.zeros(0, bool))
    stride = len(parameters) // 20_000 + 1
    log_sizes = parameters.log_scales[::stride].max(axis=1).astype(np.float64).clip(-60, 60)
    small, large = np.quantile(log_sizes, [0.05, 0.9999])
    fine_reach = math.exp(small) / STEPS_PER_SIZE * MAX_FIXED

    centre, distances = np.zeros(3), _distances(parameters.means)
    middle = np.median(parameters.means[::stride].astype(np.float64), axis=0)
    if np.abs(middle).max() > fine_reach / 4:
        centre, distances = middle, _distances(parameters.means - middle)
    reach = float(distances.max())
    if reach > fine_reach:
        reach = max(fine_reach, np.quantile(distances, 1 - MAX_STRAYS, method="higher"))

    # A small component is far thinner than it is long. If both ends cannot fit, the small ones matter more.
    too_small = (MIN_LOG_SCALE + 2.5 - small) / math.log(10)
    too_large = (large - MAX_LOG_SCALE) / math.log(10)
    power = max(math.ceil(too_small), min(-math.ceil(too_large), 0))
    scale = 10.0 ** min(power, math.floor(math.log10(MAX_FIXED / (reach or 1))))
    bits = min(math.floor(math.log2(MAX_FIXED / (reach * scale or 1))), MAX_FRACTIONAL_BITS)
    return Grid(centre, scale, bits, distances * scale * 2.0**bits <= MAX_FIXED)


def write_spz(
    path: str | os.PathLike[str], parameters: Components, grid: Grid, axes: SpzAxes, antialiased: bool
) -> None:
    """`parameters` are those that the grid holds."""
    count, higher = len(parameters), 3 * (parameters.harmonics.shape[1] - 1)
    flip, quaternion_flip, harmonics_flip = _flips(axes)
    fixed = np.rint((parameters.means - grid.centre) * flip * (grid.scale * 2.0**grid.fractional_bits))
    steps = parameters.harmonics[:, 1:].reshape(count, higher) * (
        harmonics_flip[:higher] * (128 / HARMONIC_STEP)
    )
    steps = np.rint(steps, out=steps)
    steps *= HARMONIC_STEP
    steps += 128
    streams = Streams(
        positions=fixed.astype("<i4", order="C").view(np.uint8).reshape(count, 3, 4)[..., :3],
        opacities=to_bytes(255 * parameters.opacities),
        colours=to_bytes(parameters.harmonics[:, 0] * (255 * COLOUR_SCALE) + 127.5),
        scales=to_bytes((parameters.log_scales + (math.log(grid.scale) - MIN_LOG_SCALE)) / LOG_SCALE_STEP),
        rotations=_first_three(unit_quaternions(parameters.quaternions) * quaternion_flip),
        harmonics=steps.clip(0, 255, out=steps).astype(np.uint8),
    )
    header = Header(VERSION, count, parameters.sh_degree, grid.fractional_bits, ANTIALIASED * antialiased)
    write_packed(path, header, streams)


def read_spz(path: Path, axes: SpzAxes | None) -> tuple[Components, bool, bool]:
    """The Gaussians in a PLY's axes, whether they are antialiased, and whether the axes were assumed."""
    packed = read_packed(path)
    header, streams = packed.header, packed.streams
    flip, quaternion_flip, harmonics_flip = _flips(
        axes or ("rdf" if packed.axes == RIGHT_DOWN_FORWARD else "rub")
    )
    higher = streams.harmonics.shape[1]
    harmonics = np.empty((header.gaussians, 3 + higher), np.float32)
    harmonics[:, :3] = (streams.colours - np.float32(127.5)) / (255 * COLOUR_SCALE)
    np.subtract(streams.harmonics, np.float32(128), out=harmonics[:, 3:])
    harmonics[:, 3:] *= harmonics_flip[:higher] / 128
    means = _positions(packed)
    quaternions = (_from_first_three if header.version < 3 else _from_smallest_three)(streams.rotations)
    means, quaternions = means * flip, quaternions * quaternion_flip
    log_scales = streams.scales * np.float32(LOG_SCALE_STEP) + MIN_LOG_SCALE
    harmonics = harmonics.reshape(header.gaussians, 1 + higher // 3, 3)
    parameters = gaussians(means, log_scales, quaternions, streams.opacities[:, 0], harmonics)
    return parameters, header.antialiased, not (axes or packed.axes)


def check_axes(axes: SpzAxes) -> None:
    if axes not in get_args(SpzAxes):
        raise NsssError(f"spz_axes is {axes!r}. Give 'rub', the format's own axes, or 'rdf', a PLY's.")


def _flips(axes: SpzAxes) -> list[np.ndarray]:
    check_axes(axes)
    return [signs if axes == "rub" else abs(signs) for signs in (FLIP, QUATERNION_FLIP, HARMONICS_FLIP)]


def _distances(points: np.ndarray) -> np.ndarray:
    x, y, z = np.abs(points).T
    return np.maximum(np.maximum(x, y), z).astype(np.float64)


def _positions(packed: Packed) -> np.ndarray:
    if packed.header.version == 1:
        return packed.streams.positions.view("<f2")
    words = np.zeros((packed.header.gaussians, 3, 4), np.uint8)
    words[..., 1:] = packed.streams.positions.reshape(-1, 3, 3)  # in the high bytes, which keeps the sign
    return words.view("<i4")[..., 0] * 2.0 ** -(packed.header.fractional_bits + 8)


def _first_three(quaternions: np.ndarray) -> np.ndarray:
    """x, y and z, from which readers derive w. Near w = 0 that is ill-conditioned, so make w the largest."""
    largest = np.abs(quaternions).argmax(axis=1)
    turned = np.take_along_axis(quaternions, HALF_TURNS[largest], axis=1) * HALF_TURN_SIGNS[largest]
    return to_bytes(turned[:, 1:] * np.copysign(127.5, turned[:, :1]) + 127.5)


def _from_first_three(rotations: np.ndarray) -> np.ndarray:
    axis = rotations / np.float32(127.5) - 1
    return np.column_stack([_missing_part(axis), axis])


def _from_smallest_three(rotations: np.ndarray) -> np.ndarray:
    """Two bits say which of x, y, z, w is left out. Each other has a sign bit and nine of magnitude."""
    words = rotations.view("<u4")
    fields = words >> np.array([20, 10, 0], np.uint32)
    others = (fields & 511).astype(np.float32) * (math.sqrt(0.5) / 511)
    np.negative(others, out=others, where=(fields & 512) > 0)
    places = np.array([[2, 3, 0, 1], [2, 0, 3, 1], [2, 0, 1, 3], [3, 0, 1, 2]])[words[:, 0] >> 30]
    return np.take_along_axis(np.column_stack([others, _missing_part(others)]), places, axis=1)


def _missing_part(three: np.ndarray) -> np.ndarray:
    return np.sqrt((1 - np.einsum("ij,ij->i", three, three)).clip(0))
