"""L1 + SSIM against 8-bit texels, in two kernels that each blur once in shared memory.

A block takes 32 × 16 pixels of one channel. The first kernel sums the loss and keeps SSIM's gradient at each
window; the second blurs that back onto the pixels.
"""

from typing import NamedTuple

from numba import cuda

from nsss.autodiff.loss import (
    WINDOW,
    WINDOW_RADIUS,
    Window,
    WindowGradient,
    pixel_loss,
    pixel_loss_backward,
    ssim_backward,
    window_terms,
)
from nsss.cuda.kernel import blocks_for, kernel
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
from nsss.primitives import Integer, Memory, Vec3, formula
from nsss.stages.texels import target

THREADS = 256
WIDTH, HEIGHT = WARP, 16
WARPS = THREADS // WARP
HALO_WIDTH, HALO_HEIGHT = WIDTH + 2 * WINDOW_RADIUS, HEIGHT + 2 * WINDOW_RADIUS
HALO_PIXELS = HALO_WIDTH * HALO_HEIGHT
HALO_FLOATS, BLURRED_FLOATS = 4 * HALO_PIXELS, 4 * HALO_WIDTH * HEIGHT
RUN = 4  # a thread blurs this many pixels of a column, whose windows overlap
PARTIAL_SUMS = 1024  # one float32 would lose digits, and every warp would contend for it

# Shared memory holds a `Window` for each pixel. A `WindowGradient` travels in its first three fields.
load_window = loader(Window)
ZERO = float32(0)
NOTHING = Window(ZERO, ZERO, ZERO, ZERO)


class Comparison(NamedTuple):
    image: Floats  # (3, height, width)
    texels: Ints  # (height, width)
    width: int
    height: int
    background: Vec3
    ssim_weight: float
    d_loss: float  # the weight of one channel of one pixel in the mean


def loss_blocks(width: int, height: int) -> int:
    return 3 * blocks_for(width, WIDTH) * blocks_for(height, HEIGHT)


@device
def _own_region(pair: Comparison) -> tuple[int, int, int]:
    """The block's channel, first column and first row. Neighbouring blocks share their texels."""
    region, channel = divide(block_index(), 3)
    row, column = divide(region, (pair.width + WIDTH - 1) // WIDTH)
    return channel, int32(column * WIDTH), int32(row * HEIGHT)


@device
def _inside(pair: Comparison, x: int, y: int) -> bool:
    return (x >= 0) & (x < pair.width) & (y >= 0) & (y < pair.height)


@device
def _index(pair: Comparison, channel: int, x: int, y: int) -> int:
    return int32((channel * pair.height + y) * pair.width + x)


@device
def _colours(pair: Comparison, channel: int, x: int, y: int) -> tuple[float, float, bool]:
    """The render's and the photo's, and whether the pixel counts. Both are zero where it does not."""
    red, green, blue = pair.background
    background = red if channel == 0 else green if channel == 1 else blue
    photo, counts = target(pair.texels[_index(pair, 0, x, y)], channel, background)
    render = pair.image[_index(pair, channel, x, y)]
    return render if counts else ZERO, photo, counts


def _weighted(windows: list[Window]) -> Window:
    return Window(
        *(
            sum(w * value for w, value in zip(WINDOW, field, strict=True))
            for field in zip(*windows, strict=True)
        )
    )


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
def loss(pair: Comparison, d_windows: Floats, partial_sums: Floats) -> None:
    """`d_windows` is (3, height, width, 3)."""
    channel, left, top = _own_region(pair)
    halo = shared_array(HALO_FLOATS, float32)
    for slot in range(thread_index(), int32(HALO_PIXELS), int32(THREADS)):
        row, column = divide(slot, HALO_WIDTH)
        x, y = int32(left + column - WINDOW_RADIUS), int32(top + row - WINDOW_RADIUS)
        terms = NOTHING
        if _inside(pair, x, y):
            render, photo, _ = _colours(pair, channel, x, y)
            terms = window_terms(render, photo)
        store(halo, slot, terms)
    blurred = _blur_down(halo)

    total = ZERO
    for turn in range(HEIGHT // WARPS):
        row = int32(turn * WARPS + warp_index())
        x, y = int32(left + lane_index()), int32(top + row)
        if _inside(pair, x, y):
            render, photo, counts = _colours(pair, channel, x, y)
            window = _blur_across(blurred, row, lane_index())
            total += pixel_loss(render, photo, window, pair.ssim_weight) if counts else ZERO
            at = 3 * _index(pair, channel, x, y)
            d_windows[at], d_windows[at + 1], d_windows[at + 2] = ssim_backward(window, float32(counts))
    which, total = warp_sums(total, lane_index())
    if which != NO_SUM:
        atomic_add(partial_sums, block_index() & (PARTIAL_SUMS - 1), total * pair.d_loss)


@kernel(THREADS)
def loss_backward(pair: Comparison, d_windows: Floats, d_image: Floats) -> None:
    channel, left, top = _own_region(pair)
    halo = shared_array(HALO_FLOATS, float32)
    for slot in range(thread_index(), int32(HALO_PIXELS), int32(THREADS)):
        row, column = divide(slot, HALO_WIDTH)
        x, y = int32(left + column - WINDOW_RADIUS), int32(top + row - WINDOW_RADIUS)
        terms = NOTHING
        if _inside(pair, x, y):
            at = 3 * _index(pair, channel, x, y)
            terms = Window(d_windows[at], d_windows[at + 1], d_windows[at + 2], ZERO)
        store(halo, slot, terms)
    blurred = _blur_down(halo)

    for turn in range(HEIGHT // WARPS):
        row = int32(turn * WARPS + warp_index())
        x, y = int32(left + lane_index()), int32(top + row)
        if _inside(pair, x, y):
            render, photo, counts = _colours(pair, channel, x, y)
            d_mean, d_squares, d_product, _ = _blur_across(blurred, row, lane_index())
            d_window = WindowGradient(d_mean, d_squares, d_product)
            d_render = pixel_loss_backward(render, photo, d_window, pair.ssim_weight, pair.d_loss)
            d_image[_index(pair, channel, x, y)] = d_render if counts else ZERO
