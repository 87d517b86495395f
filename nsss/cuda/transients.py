"""Weigh down the loss's gradient in blocks whose colour is far from the photo's. A warp takes a block."""

from nsss.autodiff.loss import BLOCK, trust
from nsss.cuda.kernel import ceil_div, kernel
from nsss.cuda.language import WARP, WARP_BITS, Floats, device, divide, float32, grid_index, int32, lane_index
from nsss.cuda.loss import LossInputs
from nsss.cuda.warp import warp_total
from nsss.primitives import Vec3
from nsss.stages.texels import target

THREADS, TURNS = 128, BLOCK**2 // WARP
OUTSIDE, ZERO = -1, float32(0)


def thread_count(width: int, height: int) -> int:
    return ceil_div(width, BLOCK) * ceil_div(height, BLOCK) * WARP


@device
def _pixel(inputs: LossInputs, turn: int) -> int:
    down, across = divide(grid_index() >> WARP_BITS, divide(inputs.width + BLOCK - 1, BLOCK)[0])
    row, column = divide(turn * WARP + lane_index(), BLOCK)
    x, y = int32(across * BLOCK + column), int32(down * BLOCK + row)
    return int32(y * inputs.width + x if (x < inputs.width) & (y < inputs.height) else OUTSIDE)


@device
def _summed_error(inputs: LossInputs, channel: int, background: float) -> float:
    total = ZERO
    for turn in range(TURNS):
        pixel = _pixel(inputs, turn)
        if pixel != OUTSIDE:
            photo, counts = target(inputs.texels[pixel], int32(channel), background)
            total += inputs.image[channel * inputs.width * inputs.height + pixel] - photo if counts else ZERO
    return warp_total(total)


@kernel(THREADS, registers=64)  # left to itself, ptxas spills to stay within 32
def discount(inputs: LossInputs, d_image: Floats) -> None:
    red, green, blue = inputs.background
    errors = Vec3(
        _summed_error(inputs, 0, red), _summed_error(inputs, 1, green), _summed_error(inputs, 2, blue)
    )
    weight = trust(errors, inputs.weights.doubt)
    for turn in range(TURNS):
        pixel = _pixel(inputs, turn)
        if pixel != OUTSIDE:
            for channel in range(3):
                d_image[channel * inputs.width * inputs.height + pixel] *= weight
