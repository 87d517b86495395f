"""Compositing and its adjoint: a block for each tile, whose warps never wait for each other."""

from numba import cuda

from nsss.autodiff.channels import MAX_PLANES
from nsss.autodiff.compositing import (
    BackwardState,
    Pixel,
    composite,
    composite_backward,
    initial_state,
    over_background,
    sums_in_use,
    whitened_offset,
)
from nsss.autodiff.variant import Variant
from nsss.cuda.components import SUM_FLOATS, no_sums
from nsss.cuda.intersection import TileLists
from nsss.cuda.kernel import specialised
from nsss.cuda.language import (
    WARP,
    WHOLE_WARP,
    Floats,
    atomic_add,
    float32,
    int32,
    lane_index,
    lowest_bit,
    register_array,
    shared_array,
)
from nsss.cuda.patches import (
    PATCHES,
    STAGE_FLOATS,
    THREADS,
    goes_on,
    next_component,
    pixel_centre,
    pixel_index,
    stage_batch,
    staged_by,
    start_walk,
)
from nsss.cuda.tiles import Screen
from nsss.cuda.tuning import TUNING
from nsss.cuda.warp import NO_SUM, warp_sums
from nsss.primitives import Integer, Memory, Real, Vec3, formula

FEATURES = MAX_PLANES * PATCHES  # those that a variant never touches take no register
FORWARD_REGISTERS = 64  # left to itself, the assembler spills to get by with fewer


@formula
def _read(variant: Variant, planes: Memory, index: Integer, plane_size: Integer) -> tuple[Real, ...]:
    return tuple(planes[index + plane * plane_size] for plane in range(len(variant.channels)))


@formula
def _write(planes: Memory, index: Integer, plane_size: Integer, features: tuple[Real, ...]) -> None:
    for plane, feature in enumerate(features):
        planes[index + plane * plane_size] = feature


@formula
def _zeros(variant: Variant) -> tuple[Real, ...]:
    return (0.0,) * len(variant.channels)


@specialised(THREADS, FORWARD_REGISTERS)
def rasterise(
    variant: Variant, splats: Floats, lists: TileLists, screen: Screen, background: Vec3, planes: Floats
) -> None:
    walk = start_walk(lists, screen)
    stage, reaching = shared_array(STAGE_FLOATS, float32), register_array(PATCHES, int32)
    features, transmittances = register_array(FEATURES, float32), register_array(PATCHES, float32)
    for patch in range(PATCHES):
        _write(features, patch, PATCHES, _zeros(variant))
        transmittances[patch] = pixel_index(walk, patch, screen) >= 0  # pixels past the edge start closed

    done = int32(0)
    while goes_on(walk, done, transmittances):
        batch = stage_batch(splats, next_component(lists, walk, done), walk, transmittances, stage, reaching)
        done = int32(done + WARP)
        while batch:
            splat, cut = staged_by(stage, lowest_bit(batch))
            bit = int32(batch & -batch)
            batch = int32(batch ^ bit)
            for patch in range(PATCHES):
                if int32(reaching[patch] & bit):
                    offset = whitened_offset(splat, pixel_centre(walk, patch))
                    pixel = Pixel(_read(variant, features, patch, PATCHES), transmittances[patch])
                    totals, transmittances[patch] = composite(variant, splat, cut, offset, pixel)
                    _write(features, patch, PATCHES, totals)

    for patch in range(PATCHES):
        index = pixel_index(walk, patch, screen)
        if index >= 0:
            pixel = Pixel(_read(variant, features, patch, PATCHES), transmittances[patch])
            _write(planes, index, screen.width * screen.height, over_background(variant, pixel, background))


@specialised(THREADS, TUNING.backward_registers)
def rasterise_backward(
    variant: Variant,
    splats: Floats,
    lists: TileLists,
    screen: Screen,
    planes: Floats,
    d_planes: Floats,
    splat_sums: Floats,
) -> None:
    """Lanes sum a splat's gradients over their pixels, the warp sums the lanes, and one atomic adds them."""
    walk = start_walk(lists, screen)
    stage, reaching = shared_array(STAGE_FLOATS, float32), register_array(PATCHES, int32)
    d_features = register_array(FEATURES, float32)
    transmittances, behind = register_array(PATCHES, float32), register_array(PATCHES, float32)
    for patch in range(PATCHES):
        index, plane_size = pixel_index(walk, patch, screen), screen.width * screen.height
        d_pixel, state = _zeros(variant), BackwardState(float32(0), float32(0))
        if index >= 0:
            d_pixel = _read(variant, d_planes, index, plane_size)
            state = initial_state(_read(variant, planes, index, plane_size), d_pixel)
        _write(d_features, patch, PATCHES, d_pixel)
        transmittances[patch], behind[patch] = state

    done = int32(0)
    while goes_on(walk, done, transmittances):
        component = next_component(lists, walk, done)
        batch = stage_batch(splats, component, walk, transmittances, stage, reaching)
        done = int32(done + WARP)
        while batch:
            owner, bit = lowest_bit(batch), int32(batch & -batch)
            batch = int32(batch ^ bit)
            splat, cut = staged_by(stage, owner)
            sums = no_sums()
            for patch in range(PATCHES):
                if int32(reaching[patch] & bit):
                    offset = whitened_offset(splat, pixel_centre(walk, patch))
                    d_pixel = _read(variant, d_features, patch, PATCHES)
                    state = BackwardState(transmittances[patch], behind[patch])
                    state, sums = composite_backward(variant, splat, cut, offset, d_pixel, state, sums)
                    transmittances[patch], behind[patch] = state
            which, total = warp_sums(sums_in_use(variant, sums), lane_index())
            row = cuda.shfl_sync(WHOLE_WARP, component, owner) * SUM_FLOATS
            if which != NO_SUM:
                atomic_add(splat_sums, row + which, total)
