"""Blend a tile: splat after splat, into just the patches that each one reaches."""

from typing import NamedTuple

from nsss.autodiff.blending import Pixel, composite, is_open, over_background, whitened_offset
from nsss.autodiff.projection import Splat
from nsss.cpu.binning import component_of
from nsss.cpu.frame import PATCHES, Frame, read_splat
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
from nsss.primitives import LANES, Integer, Mask, Memory, Real, Vec2, Vec3, formula, select, unflatten

FIELDS = 6
REVIEW_INTERVAL = 4 * LANES  # pairs between two looks for patches that have become opaque


class PatchState(NamedTuple):
    pixel: Pixel
    centres: Vec2


@formula
def _clear(scratch: Memory, tile: Tile, patch: Integer) -> None:
    centres, zero = pixel_centres(tile, patch), filled(scratch, 0.0)
    pixel = Pixel(Vec3(zero, zero, zero), select(inside_image(tile, centres), 1.0, 0.0))
    store_state(scratch, patch, PatchState(pixel, centres), FIELDS)


@formula
def _blend(scratch: Memory, patch: Integer, splat: Splat, cut: Real) -> None:
    state = load_state(scratch, patch, PatchState, FIELDS)
    store_state(
        scratch, patch, composite(splat, cut, whitened_offset(splat, state.centres), state.pixel), FIELDS
    )


@formula
def _has_open_pixel(scratch: Memory, patch: Integer) -> Mask:
    return to_bits(is_open(load_state(scratch, patch, PatchState, FIELDS).pixel.transmittance)) != 0


@formula
def _finish(scratch: Memory, tile: Tile, patch: Integer, background: Memory, image: Memory) -> None:
    pixel = load_state(scratch, patch, PatchState, FIELDS).pixel
    store_patch(image, tile, patch, over_background(pixel, unflatten(Vec3, background)))


@subroutine
def _open_patches(scratch: Memory) -> int:
    patches = 0
    for patch in range(PATCHES):
        patches |= _has_open_pixel(scratch, patch) << patch
    return patches


@parallel
def blend(frame: Frame, rank: int, worker: int) -> None:
    tile, scratch, reached = tile_at(frame, rank), frame.scratch[worker], frame.counters[worker]
    for patch in range(PATCHES):
        _clear(scratch, tile, patch)

    open_patches = 0
    for first in range(tile.start, tile.end, LANES):
        if (first - tile.start) % REVIEW_INTERVAL == 0:
            open_patches = _open_patches(scratch)
        if open_patches:
            find_masks(frame.splats, frame.pairs, first, tile, reached)
        for pair in range(first, min(first + LANES, tile.end)):
            patches = frame.masks[pair] = reached[pair - first] & open_patches
            if patches:
                splat, footprint = read_splat(frame.splats, component_of(frame.pairs[pair]))
                while patches:
                    _blend(scratch, lowest_bit(patches), splat, footprint.cut)
                    patches &= patches - 1

    for patch in range(PATCHES):
        _finish(scratch, tile, patch, frame.background, frame.image)
