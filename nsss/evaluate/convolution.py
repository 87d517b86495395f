"""VGG's two kinds of layer, on NumPy or CuPy.

A layer takes *bands* of rows from the one before and yields bands to the next, so no whole feature map is
ever held. A band has the shape (rows, pictures, columns, channels).

The convolution is Winograd's F(4×4, 3×3), from Lavin and Gray's "Fast Algorithms for Convolutional Neural
Networks". It gets a tile of 4×4 outputs from a patch of 6×6 inputs with 36 multiplications in place of 144.
"""

from collections.abc import Iterator
from itertools import chain, pairwise
from types import ModuleType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nsss.parameters import Array

TILE, PATCH = 4, 6
GPU_PATCH_FLOATS = 2**23  # at once: enough to hide the cost of a launch

# Polynomials are evaluated at these points and at infinity, multiplied there, and interpolated again.
POINTS = [0, 1, -1, 2, -2]


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


# Each acts down the rows and across the columns at once.
OF_PATCH, OF_KERNEL, TO_TILE = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (np.linalg.inv(_evaluation(PATCH)).T, _evaluation(3), _evaluation(TILE).T)
)
EVERYWHERE = POINTS.index(1) * (PATCH + 1)  # the product that every output of a tile takes once


class Convolution:
    """3×3 over zero padding, then a bias and ReLU. Any number of threads may share one."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, xp: ModuleType) -> None:
        self.xp, (self.outputs, self.inputs) = xp, weight.shape[:2]
        self.of_patch, self.to_tile, self.bias = map(xp.asarray, (OF_PATCH, TO_TILE, bias))
        taps = xp.asarray(weight).transpose(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (xp.asarray(OF_KERNEL) @ taps).reshape(-1, self.inputs, self.outputs)
        self.zeros = xp.zeros((TILE**2, self.outputs), np.float32)  # NumPy is slower against a scalar
        # A CPU keeps a few tiles in its cache, but needs more to pay for reading larger kernels.
        on_cpu, on_gpu = max(self.outputs // 3, 48), GPU_PATCH_FLOATS // (PATCH**2 * self.outputs)
        self.tiles_at_once = on_cpu if xp is np else on_gpu

    def __call__(self, bands: Iterator[Array]) -> Iterator[Array]:
        xp, first = self.xp, next(bands)
        _, pictures, width, _ = first.shape
        across = -(-width // TILE)
        down = max(self.tiles_at_once // (pictures * across), 1)
        parts = max(pictures * across // self.tiles_at_once, 1)
        window = xp.zeros((down * TILE + 2, pictures, across * TILE + 2, self.inputs), np.float32)
        pixels, patches = window.reshape(-1, self.inputs), xp.asarray(_patches(window.shape[:3]))
        for rows in _sliding(window, chain([first], bands)):
            down = -(-rows // TILE)
            band = xp.empty((down, TILE, pictures, across, TILE, self.outputs), np.float32)
            for left, right in pairwise(across * part // parts for part in range(parts + 1)):
                tiles = self._tiles(pixels.take(patches[:down, :, left:right], axis=0))
                band[:, :, :, left:right] = tiles.transpose(0, 3, 1, 2, 4, 5)
            yield band.reshape(down * TILE, pictures, across * TILE, self.outputs)[:rows, :, :width]

    def _tiles(self, patches: Array) -> Array:
        """From (..., 36, inputs) to (..., 4, 4, outputs)."""
        values = self.of_patch @ patches.reshape(-1, PATCH**2, self.inputs)
        products = values.swapaxes(0, 1) @ self.kernels
        products[EVERYWHERE] += self.bias
        tiles = self.to_tile @ products.swapaxes(0, 1)
        return self.xp.maximum(tiles, self.zeros, out=tiles).reshape(*patches.shape[:-2], TILE, TILE, -1)


def _patches(shape: tuple[int, ...]) -> np.ndarray:
    """For each tile of a window, the numbers of the 36 pixels that it reads."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    patches = sliding_window_view(numbers, (PATCH, PATCH), axis=(0, 2))[::TILE, :, ::TILE]
    return patches.reshape(*patches.shape[:3], -1)


def _sliding(window: Array, bands: Iterator[Array]) -> Iterator[int]:
    """Move a window with a border of one pixel down the picture. Each stop yields the rows inside it."""
    filled = 1
    for band in bands:
        while len(band):
            rows, band = band[: len(window) - filled], band[len(window) - filled :]
            window[filled : filled + len(rows), :, 1 : 1 + rows.shape[2]] = rows
            filled += len(rows)
            if filled == len(window):
                yield filled - 2
                window[:2], filled = window[-2:], 2
    window[filled:] = 0
    yield filled - 1


def pooled(bands: Iterator[Array], xp: ModuleType) -> Iterator[Array]:
    """The maximum of each 2×2 pixels. A last odd row or column is dropped: only a last band is odd."""
    for band in bands:
        rows = xp.maximum(band[:-1:2], band[1::2])
        yield xp.maximum(rows[:, :, :-1:2], rows[:, :, 1::2])
