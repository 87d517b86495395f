"""Replay a tile's blending in the same order, and leave each pair's moments in a slot of its own."""

from typing import NamedTuple

from nsss.autodiff.blending import Moments, Trail, composite_backward, start_trail, whitened_offset
from nsss.autodiff.projection import Splat
from nsss.cpu.binning import component_of
from nsss.cpu.frame import PATCHES, Frame, read_splat, tile_box
from nsss.cpu.lanes import filled, lane_sums, lowest_bit, prefetch
from nsss.cpu.launch import parallel
from nsss.cpu.patches import Tile, inside_image, load_patch, load_state, pixel_centres, store_state, tile_at
from nsss.primitives import LANES, Integer, Memory, Real, Vec2, Vec3, flatten, formula, select, unflatten

FIELDS = 7
LOOK_AHEAD = 6  # pairs


class PatchState(NamedTuple):
    trail: Trail
    d_colour: Vec3
    centres: Vec2


@formula
def _start(scratch: Memory, tile: Tile, patch: Integer, image: Memory, d_image: Memory) -> None:
    centres = pixel_centres(tile, patch)
    inside = inside_image(tile, centres)
    d_colour = Vec3(*(select(inside, channel, 0.0) for channel in load_patch(d_image, tile, patch)))
    trail = Trail(*(select(inside, x, 0.0) for x in start_trail(load_patch(image, tile, patch), d_colour)))
    store_state(scratch, patch, PatchState(trail, d_colour, centres), FIELDS)


@formula
def _no_moments(scratch: Memory) -> Moments:
    return unflatten(Moments, [filled(scratch, 0.0)] * LANES)


@formula
def _replay(scratch: Memory, patch: Integer, splat: Splat, cut: Real, sums: Moments) -> Moments:
    state = load_state(scratch, patch, PatchState, FIELDS)
    offset = whitened_offset(splat, state.centres)
    trail, sums = composite_backward(splat, cut, offset, state.d_colour, state.trail, sums)
    store_state(scratch, patch, trail, FIELDS)
    return sums


@formula
def _store_moments(moments: Memory, slot: Integer, sums: Moments) -> None:
    moments[slot * LANES] = lane_sums(flatten(sums))


@parallel
def blend_backward(frame: Frame, rank: int, worker: int) -> None:
    tile, scratch = tile_at(frame, rank), frame.scratch[worker]
    for patch in range(PATCHES):
        _start(scratch, tile, patch, frame.image, frame.d_image)

    for pair in range(tile.start, tile.end):
        # Depth order jumps all over memory.
        coming = component_of(frame.pairs[min(pair + LOOK_AHEAD, tile.end - 1)])
        prefetch(frame.splats, coming * LANES)
        prefetch(frame.first_slots, coming)

        component, patches = component_of(frame.pairs[pair]), frame.masks[pair]
        splat, footprint = read_splat(frame.splats, component)
        box = tile_box(frame.splats, component)
        place = (tile.row - box.top) * (box.right - box.left + 1) + tile.column - box.left
        slot = frame.first_slots[component] + place
        prefetch(frame.moments, slot * LANES)

        sums = _no_moments(scratch)
        while patches:
            sums = _replay(scratch, lowest_bit(patches), splat, footprint.cut, sums)
            patches &= patches - 1
        _store_moments(frame.moments, slot, sums)
