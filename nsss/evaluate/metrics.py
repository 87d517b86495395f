"""PSNR and SSIM of one 8-bit render, over the pixels of a photo that count."""

import math

import numpy as np

from nsss.autodiff.loss import LossWeights
from nsss.cpu.buffers import Buffers
from nsss.cpu.loss import mean_loss
from nsss.photo import Photo
from nsss.primitives import LANES

MAX_PSNR = 100.0  # for identical pictures, since JSON has no infinity


def psnr(render: np.ndarray, photo: Photo) -> float:
    """In dB. `photo` must be opaque."""
    differences = Photo.of(render).texels.astype(np.int16) - photo.texels
    differences[..., 3] = 0
    if photo.counted_pixels < render.size // 3:
        differences[~photo.mask] = 0
    squares = np.einsum("ijk,ijk->", differences, differences, dtype=np.int64)
    error = squares / (3 * photo.counted_pixels * 255**2)
    return min(-10 * math.log10(error), MAX_PSNR) if error else MAX_PSNR


def ssim(render: np.ndarray, photo: Photo) -> float:
    """The loss's own SSIM: an 11×11 Gaussian window over zero padding. `photo` must be opaque."""
    height, width, _ = render.shape
    planes = np.zeros((3, height, width + -width % LANES), np.float32)
    np.multiply(render.transpose(2, 0, 1), np.float32(1 / 255), out=planes[..., :width])
    loss = mean_loss(
        planes, np.empty_like(planes), photo, np.zeros(3, np.float32), LossWeights(1.0), Buffers()
    )
    return min(1 - loss, 1.0)
