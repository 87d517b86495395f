"""Rasterise a tile: splat after splat, into just the patches that each one reaches."""

from typing import NamedTuple

from nsss.autodiff.compositing import Pixel, composite, is_open, over_background, whitened_offset
from nsss.autodiff.projection import Splat
from nsss.autodiff.variant import Variant
from nsss.cpu.intersection import component_of
from nsss.cpu.lanes import filled, lowest_bit, to_bits
from nsss.cpu.launch import parallel, subroutine
from nsss.cpu.patches import (
    Tile,
    find_masks,
    inside_image,
    load_state,
    pixel_centres,
    store_patch,
    store_state,
    tile_at,
)
from nsss.cpu.workspace import PATCHES, Workspace, read_splat
from nsss.primitives import LANES, Integer, Mask, Memory, Real, Vec2, Vec3, formula, select, unflatten

REVIEW_INTERVAL = 4 * LANES  # pairs between two looks for patches that have become opaque


class PatchState(NamedTuple):
    pixel: Pixel
    centres: Vec2


def layout(variant: Variant) -> PatchState:
    return PatchState(Pixel((0.0,) * len(variant.channels), 0.0), Vec2(0.0, 0.0))


@formula
def _clear(variant: Variant, scratch: Memory, tile: Tile, patch: Integer) -> None:
    centres, zeros = pixel_centres(tile, patch), (filled(scratch, 0.0),) * len(variant.channels)
    pixel = Pixel(zeros, select(inside_image(tile, centres), 1.0, 0.0))
    store_state(scratch, patch, layout(variant), PatchState(pixel, centres))


@formula
def _composite(variant: Variant, scratch: Memory, patch: Integer, splat: Splat, cut: Real) -> None:
    pixel, centres = load_state(scratch, patch, layout(variant))
    pixel = composite(variant, splat, cut, whitened_offset(splat, centres), pixel)
    store_state(scratch, patch, layout(variant), pixel)


@formula
def _has_open_pixel(variant: Variant, scratch: Memory, patch: Integer) -> Mask:
    return to_bits(is_open(load_state(scratch, patch, layout(variant)).pixel.transmittance)) != 0


@formula
def _finish(
    variant: Variant, scratch: Memory, tile: Tile, patch: Integer, background: Memory, planes: Memory
) -> None:
    pixel = load_state(scratch, patch, layout(variant)).pixel
    store_patch(planes, tile, patch, over_background(variant, pixel, unflatten(Vec3, background)))


@subroutine
def _open_patches(variant: Variant, scratch: Memory) -> int:
    patches = 0
    for patch in range(PATCHES):
        patches |= _has_open_pixel(variant, scratch, patch) << patch
    return patches


@parallel
def rasterise(work: Workspace, rank: int, worker: int, variant: Variant) -> None:
    tile, scratch, reached = tile_at(work, rank), work.scratch[worker], work.counters[worker]
    for patch in range(PATCHES):
        _clear(variant, scratch, tile, patch)

    open_patches = 0
    for first in range(tile.start, tile.end, LANES):
        if (first - tile.start) % REVIEW_INTERVAL == 0:
            open_patches = _open_patches(variant, scratch)
        if open_patches:
            find_masks(work.splats, work.pairs, first, tile, reached)
        for pair in range(first, min(first + LANES, tile.end)):
            patches = work.masks[pair] = reached[pair - first] & open_patches
            if patches:
                splat, footprint = read_splat(work.splats, component_of(work.pairs[pair]))
                while patches:
                    _composite(variant, scratch, lowest_bit(patches), splat, footprint.cut)
                    patches &= patches - 1

    for patch in range(PATCHES):
        _finish(variant, scratch, tile, patch, work.background, work.planes)
