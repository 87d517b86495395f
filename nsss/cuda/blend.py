"""Compositing and its adjoint: a block for each tile, whose warps never wait for each other."""

from numba import cuda

from nsss.autodiff.blending import (
    Pixel,
    Trail,
    composite,
    composite_backward,
    over_background,
    start_trail,
    whitened_offset,
)
from nsss.cuda.binning import TileLists
from nsss.cuda.components import no_moments
from nsss.cuda.kernel import kernel
from nsss.cuda.language import (
    WARP,
    WHOLE_WARP,
    Floats,
    atomic_add,
    device,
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
from nsss.primitives import Vec3
from nsss.stages.backend import MOMENT_FLOATS

CHANNELS = 3 * PATCHES
BLACK = Vec3(float32(0), float32(0), float32(0))


@device
def _read(planes: Floats, index: int, plane_size: int) -> Vec3:
    return Vec3(planes[index], planes[index + plane_size], planes[index + 2 * plane_size])


@device
def _write(planes: Floats, index: int, plane_size: int, colour: Vec3) -> None:
    planes[index], planes[index + plane_size], planes[index + 2 * plane_size] = colour


@kernel(THREADS)
def blend(splats: Floats, lists: TileLists, screen: Screen, background: Vec3, image: Floats) -> None:
    walk = start_walk(lists, screen)
    stage, reaching = shared_array(STAGE_FLOATS, float32), register_array(PATCHES, int32)
    colours, transmittances = register_array(CHANNELS, float32), register_array(PATCHES, float32)
    for patch in range(PATCHES):
        _write(colours, patch, PATCHES, BLACK)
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
                    pixel = Pixel(_read(colours, patch, PATCHES), transmittances[patch])
                    colour, transmittances[patch] = composite(splat, cut, offset, pixel)
                    _write(colours, patch, PATCHES, colour)

    for patch in range(PATCHES):
        index = pixel_index(walk, patch, screen)
        if index >= 0:
            pixel = Pixel(_read(colours, patch, PATCHES), transmittances[patch])
            _write(image, index, screen.width * screen.height, over_background(pixel, background))


@kernel(THREADS, TUNING.backward_registers)
def blend_backward(
    splats: Floats, lists: TileLists, screen: Screen, image: Floats, d_image: Floats, moments: Floats
) -> None:
    """Lanes sum a splat's moments over their pixels, the warp sums the lanes, and one atomic adds them."""
    walk = start_walk(lists, screen)
    stage, reaching = shared_array(STAGE_FLOATS, float32), register_array(PATCHES, int32)
    d_colours = register_array(CHANNELS, float32)
    transmittances, behind = register_array(PATCHES, float32), register_array(PATCHES, float32)
    for patch in range(PATCHES):
        index, plane_size = pixel_index(walk, patch, screen), screen.width * screen.height
        d_colour, trail = BLACK, Trail(float32(0), float32(0))
        if index >= 0:
            d_colour = _read(d_image, index, plane_size)
            trail = start_trail(_read(image, index, plane_size), d_colour)
        _write(d_colours, patch, PATCHES, d_colour)
        transmittances[patch], behind[patch] = trail

    done = int32(0)
    while goes_on(walk, done, transmittances):
        component = next_component(lists, walk, done)
        batch = stage_batch(splats, component, walk, transmittances, stage, reaching)
        done = int32(done + WARP)
        while batch:
            owner, bit = lowest_bit(batch), int32(batch & -batch)
            batch = int32(batch ^ bit)
            splat, cut = staged_by(stage, owner)
            sums = no_moments()
            for patch in range(PATCHES):
                if int32(reaching[patch] & bit):
                    offset = whitened_offset(splat, pixel_centre(walk, patch))
                    d_colour, trail = (
                        _read(d_colours, patch, PATCHES),
                        Trail(transmittances[patch], behind[patch]),
                    )
                    trail, sums = composite_backward(splat, cut, offset, d_colour, trail, sums)
                    transmittances[patch], behind[patch] = trail
            which, total = warp_sums(sums, lane_index())
            row = cuda.shfl_sync(WHOLE_WARP, component, owner) * MOMENT_FLOATS
            if which != NO_SUM:
                atomic_add(moments, row + which, total)
