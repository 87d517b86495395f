"""A tile's 4×4 patches of pixels: where they lie, and which of them a splat reaches."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from nsss.cpu.intersection import component_of
from nsss.cpu.lanes import lane_constants, read_records, shuffle
from nsss.cpu.launch import subroutine
from nsss.cpu.workspace import PATCH, PATCHES_ACROSS, SPLAT_FLOATS, TILE, Workspace
from nsss.primitives import (
    LANES,
    Integer,
    Mask,
    Memory,
    Real,
    Vec2,
    clamp,
    flatten,
    formula,
    maximum,
    minimum,
    select,
    shaped_like,
    to_float,
    to_int,
)
from nsss.primitives.traced import FLOAT, LONG, Traced
from nsss.stages.footprint import Projected, band_span

PATCH_SHIFT = PATCH.bit_length() - 1
ACROSS_SHIFT = PATCHES_ACROSS.bit_length() - 1


class Tile(NamedTuple):
    column: int
    row: int
    start: int  # its range of pairs
    end: int
    width: int  # of the image
    height: int
    row_stride: int  # of the padded image
    plane_stride: int


@subroutine
def tile_at(work: Workspace, rank: int) -> Tile:
    index = work.tile_order[rank]
    row, column = divmod(index, work.tiles_across)
    start, end = work.tile_starts[index], work.tile_starts[index + 1]
    _, rows, columns = work.planes.shape
    return Tile(column, row, start, end, work.width, work.height, columns, rows * columns)


def _corner(tile: Tile, patch: Integer) -> Vec2:
    column, row = patch & (PATCHES_ACROSS - 1), patch >> ACROSS_SHIFT
    return Vec2(tile.column * TILE + column * PATCH, tile.row * TILE + row * PATCH)


def pixel_centres(tile: Tile, patch: Integer) -> Vec2:
    x, y = map(to_float, _corner(tile, patch))
    return Vec2(
        x + lane_constants(x, (lane % PATCH + 0.5 for lane in range(LANES))),
        y + lane_constants(y, (lane // PATCH + 0.5 for lane in range(LANES))),
    )


def inside_image(tile: Tile, centres: Vec2) -> Mask:
    return (centres.x < to_float(tile.width)) & (centres.y < to_float(tile.height))


def load_state(scratch: Memory, patch: Integer, like: Any) -> Any:
    """A patch's record, with a vector for each number of `like`."""
    start = scratch.at(patch * (len(flatten(like)) * LANES))
    return shaped_like(like, (start.lanes(field * LANES) for field in itertools.count()))


def store_state(scratch: Memory, patch: Integer, like: Any, record: Any) -> None:
    """Overwrite the first fields of a patch's record."""
    start = scratch.at(patch * (len(flatten(like)) * LANES))
    for field, vector in enumerate(flatten(record)):
        start[field * LANES] = vector


def _row_pointers(image: Memory, tile: Tile, patch: Integer, channel: int) -> Iterator[ir.Value]:
    x, y = _corner(tile, patch)
    for row in range(PATCH):
        start = image.at(channel * tile.plane_stride + (y + row) * tile.row_stride + x)
        yield image.builder.bitcast(start.pointer, ir.VectorType(FLOAT, PATCH).as_pointer())


def load_patch(image: Memory, tile: Tile, patch: Integer, planes: int) -> tuple[Real, ...]:
    def plane(channel: int) -> Real:
        pointers = _row_pointers(image, tile, patch, channel)
        a, b, c, d = (Traced(image.builder, image.builder.load(pointer, align=4)) for pointer in pointers)
        return shuffle(shuffle(a, b, range(2 * PATCH)), shuffle(c, d, range(2 * PATCH)), range(LANES))

    return tuple(map(plane, range(planes)))


def store_patch(image: Memory, tile: Tile, patch: Integer, features: Sequence[Real]) -> None:
    for channel, vector in enumerate(features):
        for row, pointer in enumerate(_row_pointers(image, tile, patch, channel)):
            image.builder.store(
                shuffle(vector, vector, range(row * PATCH, (row + 1) * PATCH)).value, pointer, 4
            )


@formula
def find_masks(splats: Memory, pairs: Memory, first: Integer, tile: Tile, masks: Memory) -> None:
    """For sixteen pairs from `first` on, one in each lane, find the patches inside the exact footprint."""
    components = [component_of(pairs[minimum(first + lane, tile.end - 1)]) for lane in range(LANES)]
    splat, footprint = read_records(Projected, [splats.at(each * SPLAT_FLOATS) for each in components])
    left, top = to_float(tile.column * TILE), to_float(tile.row * TILE)

    halves: list[Integer] = [0, 0]  # 32-bit lanes are twice as fast as 64-bit ones
    for row in range(PATCHES_ACROSS):
        band_top = maximum(top + row * PATCH, footprint.box.top)
        band_bottom = minimum(top + (row * PATCH + PATCH - 1), footprint.box.bottom)
        span = band_span(splat, footprint.cut, band_top, band_bottom)
        start = to_int(clamp(span[0] - left, 0.0, TILE)) >> PATCH_SHIFT
        stop = to_int(clamp(span[1] - left + PATCH, 0.0, TILE + PATCH - 1)) >> PATCH_SHIFT
        bits = select(band_top <= band_bottom, ((1 << stop) - 1) & (-1 << start), 0)
        half, shift = divmod(row * PATCHES_ACROSS, 32)
        halves[half] |= bits << shift
    low, high = (half.converted(LONG) for half in halves)
    masks[0] = high << 32 | (low << 32) >> 32
