"""Splats as the GPU keeps them, and the tiles that each one reaches."""

from typing import NamedTuple

from nsss.autodiff.projection import Viewpoint
from nsss.cuda.kernel import ceil_div
from nsss.cuda.language import device, int32
from nsss.cuda.records import floats_for, loader
from nsss.cuda.tuning import TUNING
from nsss.primitives import Integer, formula, maximum, minimum, select, to_float, to_int
from nsss.stages.footprint import Projected, band_span

TILE = TUNING.tile
TILE_BITS = TILE.bit_length() - 1

SPLAT_FLOATS = floats_for(Projected)
load_projected = loader(Projected)


class Screen(NamedTuple):
    width: int
    height: int
    tiles_across: int
    tiles: int


def screen_of(view: Viewpoint) -> Screen:
    width, height = int(view.pinhole.x.size), int(view.pinhole.y.size)
    across = ceil_div(width, TILE)
    return Screen(width, height, across, across * ceil_div(height, TILE))


@formula
def columns_reached(
    projected: Projected, top: Integer, rows: Integer, margin: Integer
) -> tuple[Integer, Integer]:
    """The first and last column within `margin` pixels of a splat in some rows, or (0, −1) if none is."""
    splat, (cut, box) = projected
    first, last = maximum(to_float(top), box.top), minimum(to_float(top) + to_float(rows - 1), box.bottom)
    left, right = band_span(splat, cut, first, last)
    left, right = maximum(left - margin, box.left), minimum(right + margin, box.right)
    reaches = (first <= last) & (left <= right)
    return to_int(select(reaches, left, 0.0)), to_int(select(reaches, right, -1.0))


@device
def tile_rows(projected: Projected) -> range:
    box = projected.footprint.box
    return range(int32(int32(box.top) >> TILE_BITS), int32((int32(box.bottom) >> TILE_BITS) + 1))


@device
def tiles_in_row(projected: Projected, row: int, margin: int) -> tuple[int, int]:
    """The first tile that a splat reaches in a row of tiles, and how many it reaches."""
    left, right = columns_reached(projected, int32(row * TILE), TILE, margin)
    return int32(left >> TILE_BITS), int32((right >> TILE_BITS) + 1 - (left >> TILE_BITS))


@device
def tiles_at_most(projected: Projected) -> int:
    """Another kernel lists the tiles, and may round an edge the other way. A pixel's margin covers that."""
    tiles = int32(0)
    for row in tile_rows(projected):
        tiles = int32(tiles + tiles_in_row(projected, row, 1)[1])
    return tiles
