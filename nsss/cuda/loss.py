"""L1 + SSIM against 8-bit texels, in two kernels that each blur once in shared memory.

A block takes 32 × 16 pixels of one channel. The first kernel sums the loss and keeps SSIM's gradient at each
window; the second blurs that back onto the pixels.
"""

from typing import NamedTuple

from numba import cuda

from nsss.autodiff.loss import (
    WINDOW,
    WINDOW_RADIUS,
    LossWeights,
    Window,
    WindowGradient,
    pixel_loss,
    pixel_loss_backward,
    ssim_backward,
    window_mean,
    window_terms,
)
from nsss.cuda.kernel import ceil_div, kernel
from nsss.cuda.language import (
    WARP,
    Floats,
    Ints,
    atomic_add,
    block_index,
    device,
    divide,
    float32,
    int32,
    lane_index,
    shared_array,
    thread_index,
    warp_index,
)
from nsss.cuda.records import loader, store
from nsss.cuda.warp import NO_SUM, warp_sums
from nsss.photo import IGNORED
from nsss.primitives import Integer, Memory, Vec3, formula
from nsss.stages.backend import LOSS_SUMS
from nsss.stages.texels import target

THREADS = 256
WIDTH, HEIGHT = WARP, 16
WARPS = THREADS // WARP
HALO_WIDTH, HALO_HEIGHT = WIDTH + 2 * WINDOW_RADIUS, HEIGHT + 2 * WINDOW_RADIUS
HALO_TURNS = ceil_div(HALO_WIDTH * HALO_HEIGHT, THREADS)
HALO_FLOATS, BLURRED_FLOATS = 4 * HALO_TURNS * THREADS, 4 * HALO_WIDTH * HEIGHT
RUN = 4  # a thread blurs this many pixels of a column, whose windows overlap

# Shared memory holds a `Window` for each pixel. A `WindowGradient` travels in its first three fields.
load_window = loader(Window)
ZERO = float32(0)


class LossInputs(NamedTuple):
    image: Floats  # (3, height, width)
    texels: Ints  # (height, width)
    width: int
    height: int
    background: Vec3
    weights: LossWeights
    d_loss: float  # the weight of one channel of one pixel in the mean


def loss_blocks(width: int, height: int) -> int:
    return 3 * ceil_div(width, WIDTH) * ceil_div(height, HEIGHT)


class Place(NamedTuple):
    """One channel of a pixel. Past the image's edge it is the nearest pixel, so that loads need no branch."""

    channel: int
    texel: int  # its index in a plane
    value: int  # its index in the image
    inside: bool


@device
def _place(inputs: LossInputs, row: int, column: int) -> Place:
    """Counted from the corner of the block's region. Neighbouring blocks share their texels."""
    region, channel = divide(block_index(), 3)
    down, across = divide(region, divide(inputs.width + WIDTH - 1, WIDTH)[0])
    x, y = int32(across * WIDTH + column), int32(down * HEIGHT + row)
    near_x, near_y = (
        min(max(x, int32(0)), int32(inputs.width - 1)),
        min(max(y, int32(0)), int32(inputs.height - 1)),
    )
    texel = int32(near_y * inputs.width + near_x)
    return Place(
        channel, texel, int32(texel + channel * inputs.width * inputs.height), (x == near_x) & (y == near_y)
    )


@device
def _halo_slot(inputs: LossInputs, turn: int) -> tuple[int, Place]:
    slot = int32(turn * THREADS + thread_index())
    row, column = divide(slot, HALO_WIDTH)
    return slot, _place(inputs, row - WINDOW_RADIUS, column - WINDOW_RADIUS)


@device
def _colours(inputs: LossInputs, place: Place) -> tuple[float, float, bool]:
    """The render's and the photo's, and whether the pixel counts. Both are zero where it does not."""
    red, green, blue = inputs.background
    background = red if place.channel == 0 else green if place.channel == 1 else blue
    texel, render = inputs.texels[place.texel], inputs.image[place.value]
    photo, counts = target(texel if place.inside else int32(IGNORED), place.channel, background)
    return render if counts else ZERO, photo, counts


def _weighted(windows: list[Window]) -> Window:
    return Window(*map(window_mean, zip(*windows, strict=True)))


@formula
def _blur_run(halo: Memory, first: Integer, blurred: Memory) -> None:
    column = [load_window(halo, first + row * HALO_WIDTH) for row in range(RUN + 2 * WINDOW_RADIUS)]
    for row in range(RUN):
        store(blurred, first + row * HALO_WIDTH, _weighted(column[row : row + len(WINDOW)]))


@device
def _blur_down(halo: Floats) -> Floats:
    """The whole block blurs the halo's columns."""
    blurred = shared_array(BLURRED_FLOATS, float32)
    run, column = divide(thread_index(), HALO_WIDTH)
    cuda.syncthreads()
    if run < HEIGHT // RUN:
        _blur_run(halo, int32(run * RUN * HALO_WIDTH + column), blurred)
    cuda.syncthreads()
    return blurred


@formula
def _blur_across(blurred: Memory, row: Integer, column: Integer) -> Window:
    first = blurred.at(4 * (row * HALO_WIDTH + column))
    return _weighted([load_window(first, offset) for offset in range(len(WINDOW))])


@kernel(THREADS)
def loss(inputs: LossInputs, d_windows: Floats, partial_sums: Floats) -> None:
    """`d_windows` is (3, height, width, 3)."""
    halo = shared_array(HALO_FLOATS, float32)
    for turn in range(HALO_TURNS):
        slot, place = _halo_slot(inputs, turn)
        render, photo, _ = _colours(inputs, place)
        store(halo, slot, window_terms(render, photo))
    blurred = _blur_down(halo)

    total = ZERO
    for turn in range(HEIGHT // WARPS):
        row = int32(turn * WARPS + warp_index())
        place, window = _place(inputs, row, lane_index()), _blur_across(blurred, row, lane_index())
        render, photo, counts = _colours(inputs, place)
        total += pixel_loss(render, photo, window, inputs.weights) if counts else ZERO
        if place.inside:
            at = 3 * place.value
            d_windows[at], d_windows[at + 1], d_windows[at + 2] = ssim_backward(window, float32(counts))
    which, total = warp_sums(total, lane_index())
    if which != NO_SUM:
        atomic_add(partial_sums, block_index() & (LOSS_SUMS - 1), total * inputs.d_loss)


@kernel(THREADS)
def loss_backward(inputs: LossInputs, d_windows: Floats, d_image: Floats) -> None:
    halo = shared_array(HALO_FLOATS, float32)
    for turn in range(HALO_TURNS):
        slot, place = _halo_slot(inputs, turn)
        at, weight = 3 * place.value, float32(place.inside)
        terms = Window(d_windows[at] * weight, d_windows[at + 1] * weight, d_windows[at + 2] * weight, ZERO)
        store(halo, slot, terms)
    blurred = _blur_down(halo)

    for turn in range(HEIGHT // WARPS):
        row = int32(turn * WARPS + warp_index())
        place, sums = _place(inputs, row, lane_index()), _blur_across(blurred, row, lane_index())
        render, photo, counts = _colours(inputs, place)
        d_window = WindowGradient(sums[0], sums[1], sums[2])
        d_render = pixel_loss_backward(render, photo, d_window, inputs.weights, inputs.d_loss)
        if place.inside:
            d_image[place.value] = d_render if counts else ZERO
