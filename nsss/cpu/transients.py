"""Weigh down the loss's gradient in blocks whose colour is far from the photo's."""

from typing import NamedTuple

import numpy as np

from nsss.autodiff.loss import BLOCK, trust
from nsss.cpu.lanes import filled, lane_sums, shuffle
from nsss.cpu.launch import parallel, worker_count
from nsss.parameters import Array
from nsss.primitives import LANES, Integer, Memory, Real, Vec3, formula, select, unflatten
from nsss.stages.texels import target

assert BLOCK == LANES  # a block's row is one vector


class DiscountJob(NamedTuple):
    image: Array  # (3, rows, columns), padded to whole blocks
    d_image: Array
    texels: np.ndarray  # (height, width) int32
    background: np.ndarray
    doubt: float
    strips: np.ndarray  # (workers, BLOCK, columns) texels, which stay ignored past the photo's width


@formula
def _discount_block(
    job: DiscountJob, texels: Memory, corner: Integer, stride: Integer, plane: Integer
) -> None:
    """`corner` is the block's first pixel in a plane, and `plane` the length of one."""
    sums: list[Real] = [filled(texels, 0.0)] * 3
    for channel, background in enumerate(unflatten(Vec3, job.background)):
        for row in range(BLOCK):
            photo, counts = target(texels.lanes(row * stride), channel, background)
            render = job.image.lanes(channel * plane + corner + row * stride)
            sums[channel] += select(counts, render - photo, 0.0)
    totals = lane_sums(sums)
    weight = trust(Vec3(*(shuffle(totals, totals, [channel] * LANES) for channel in range(3))), job.doubt)
    for at in (channel * plane + corner + row * stride for channel in range(3) for row in range(BLOCK)):
        job.d_image[at] = job.d_image.lanes(at) * weight


@parallel
def discount_strip(job: DiscountJob, strip: int, worker: int) -> None:
    (height, width), (_, rows, stride), texels = job.texels.shape, job.image.shape, job.strips[worker]
    for row in range(BLOCK):
        source, keep = (
            job.texels[min(strip * BLOCK + row, height - 1)],
            -np.int32(strip * BLOCK + row < height),
        )
        for column in range(width):
            texels[row, column] = source[column] & keep
    for column in range(0, width, BLOCK):
        _discount_block(job, texels[0, column:], strip * BLOCK * stride + column, stride, rows * stride)


def discount(
    image: np.ndarray, d_image: np.ndarray, texels: np.ndarray, background: np.ndarray, doubt: float
) -> None:
    strips = np.zeros((worker_count(), BLOCK, image.shape[2]), np.int32)
    discount_strip(-(-len(texels) // BLOCK), DiscountJob(image, d_image, texels, background, doubt, strips))
