"""Replay a tile's compositing in the same order, and leave each pair's gradient sums in a slot of its own."""

import itertools
from typing import NamedTuple

import numpy as np

from nsss.autodiff.compositing import (
    BackwardState,
    GradientSums,
    composite_backward,
    initial_state,
    sums_in_use,
    whitened_offset,
)
from nsss.autodiff.projection import Splat
from nsss.autodiff.variant import Variant
from nsss.cpu.intersection import component_of
from nsss.cpu.lanes import filled, lane_sums, lowest_bit, prefetch
from nsss.cpu.launch import parallel
from nsss.cpu.patches import Tile, inside_image, load_patch, load_state, pixel_centres, store_state, tile_at
from nsss.cpu.workspace import PATCHES, SLOT_FLOATS, SPLAT_FLOATS, Workspace, read_splat, tile_box
from nsss.primitives import LANES, Integer, Memory, Real, Vec2, formula, select, unflatten

LOOK_AHEAD = 6  # pairs


class PatchState(NamedTuple):
    backward: BackwardState
    d_features: tuple[Real, ...]
    centres: Vec2


def layout(variant: Variant) -> PatchState:
    return PatchState(BackwardState(0.0, 0.0), (0.0,) * len(variant.channels), Vec2(0.0, 0.0))


@formula
def _start(
    variant: Variant, scratch: Memory, tile: Tile, patch: Integer, planes: Memory, d_planes: Memory
) -> None:
    centres = pixel_centres(tile, patch)
    inside = inside_image(tile, centres)
    features, d_features = (
        load_patch(each, tile, patch, len(variant.channels)) for each in (planes, d_planes)
    )
    d_features = tuple(select(inside, d_feature, 0.0) for d_feature in d_features)
    state = BackwardState(*(select(inside, x, 0.0) for x in initial_state(features, d_features)))
    store_state(scratch, patch, layout(variant), PatchState(state, d_features, centres))


@formula
def _no_sums(scratch: Memory) -> GradientSums:
    return unflatten(GradientSums, itertools.repeat(filled(scratch, 0.0)))


@formula
def _replay(
    variant: Variant, scratch: Memory, patch: Integer, splat: Splat, cut: Real, sums: GradientSums
) -> GradientSums:
    state, d_features, centres = load_state(scratch, patch, layout(variant))
    offset = whitened_offset(splat, centres)
    state, sums = composite_backward(variant, splat, cut, offset, d_features, state, sums)
    store_state(scratch, patch, layout(variant), state)
    return sums


@formula
def _store_sums(variant: Variant, slots: Memory, slot: Integer, sums: GradientSums) -> None:
    used = sums_in_use(variant, sums)
    for at in range(0, len(used), LANES):
        slots[slot * SLOT_FLOATS + at] = lane_sums(used[at : at + LANES])


@parallel
def rasterise_backward(job: tuple[Workspace, np.ndarray], rank: int, worker: int, variant: Variant) -> None:
    work, d_planes = job
    tile, scratch = tile_at(work, rank), work.scratch[worker]
    for patch in range(PATCHES):
        _start(variant, scratch, tile, patch, work.planes, d_planes)

    for pair in range(tile.start, tile.end):
        # Depth order jumps all over memory.
        coming = component_of(work.pairs[min(pair + LOOK_AHEAD, tile.end - 1)])
        prefetch(work.splats, coming * SPLAT_FLOATS)
        prefetch(work.first_slots, coming)

        component, patches = component_of(work.pairs[pair]), work.masks[pair]
        splat, footprint = read_splat(work.splats, component)
        box = tile_box(work.splats, component)
        place = (tile.row - box.top) * (box.right - box.left + 1) + tile.column - box.left
        slot = work.first_slots[component] + place
        prefetch(work.sums, slot * SLOT_FLOATS)

        sums = _no_sums(scratch)
        while patches:
            sums = _replay(variant, scratch, lowest_bit(patches), splat, footprint.cut, sums)
            patches &= patches - 1
        _store_sums(variant, work.sums, slot, sums)
