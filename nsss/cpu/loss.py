"""L1 + SSIM and its gradient, in one pass down a strip of rows.

Three steps follow one another down the strip, five rows apart: read a row of both pictures, find the SSIM
of the row above, and the gradient of the row above that. Each looks back at eleven rows in a ring buffer,
so nothing of the size of the image is written but the gradient.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nsss.autodiff.loss import (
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
from nsss.cpu.buffers import Buffers
from nsss.cpu.lanes import filled, shuffle
from nsss.cpu.launch import parallel, subroutine, worker_count
from nsss.cpu.transients import discount
from nsss.photo import Photo
from nsss.primitives import LANES, Integer, Memory, Real, formula, select
from nsss.stages.texels import target

RING_ROWS = 16
CHAINS = 2  # of additions in a blur, so that one need not wait for the other
MIN_STRIP_HEIGHT = 48  # each strip also works through twenty rows of its neighbours

# The planes of a worker's scratch. The first six are rings of rows. The last holds rows that have been
# blurred downwards and wait to be blurred across.
RENDER, PHOTO, COUNTS, D_MEAN, D_SQUARES, D_PRODUCT, BLURRED = range(7)
PLANES = 7


class LossJob(NamedTuple):
    image: np.ndarray  # (3, rows, columns), padded
    d_image: np.ndarray
    texels: np.ndarray  # (height, width) int32
    background: np.ndarray
    weights: LossWeights
    d_loss: float  # the weight of one pixel's loss in the mean
    strip_height: int
    rings: np.ndarray  # (workers, RING_ROWS, PLANES, columns + 2 LANES), with zeros in both margins
    padded_texels: np.ndarray  # (workers, columns)
    row_losses: np.ndarray  # (3, height, LANES): kept apart, so that their sum does not depend on the strips


class Place(NamedTuple):
    """Sixteen pixels of a row, in the rings."""

    row: int
    column: int
    stride: int  # of one plane's row


def _index(place: Place, plane: int, rows_down: int = 0) -> Integer:
    ring_row = (place.row + rows_down) & (RING_ROWS - 1)
    return (ring_row * PLANES + plane) * place.stride + LANES + place.column


def _column(rings: Memory, place: Place, plane: int) -> list[Real]:
    return [rings.lanes(_index(place, plane, down)) for down in range(-WINDOW_RADIUS, WINDOW_RADIUS + 1)]


def _store_blurred(rings: Memory, place: Place, columns: Iterable[Iterable[Real]]) -> None:
    for term, value in enumerate([window_mean(column, CHAINS) for column in columns]):
        rings[_index(place._replace(row=term), BLURRED)] = value


def _blur_across(rings: Memory, place: Place, term: int) -> Real:
    start = rings.at(_index(place._replace(row=term), BLURRED))
    before, middle, after = (start.lanes(offset) for offset in (-LANES, 0, LANES))
    left = [shuffle(before, middle, range(LANES - k, 2 * LANES - k)) for k in range(WINDOW_RADIUS, 0, -1)]
    right = [shuffle(middle, after, range(k, LANES + k)) for k in range(1, WINDOW_RADIUS + 1)]
    return window_mean([*left, middle, *right], CHAINS)


@formula
def _read(
    rings: Memory, place: Place, render: Memory, texels: Memory, channel: Integer, background: Real
) -> None:
    photo, counts = target(texels.lanes(place.column), channel, background)
    rings[_index(place, RENDER)] = select(counts, render.lanes(place.column), 0.0)
    rings[_index(place, PHOTO)] = photo
    rings[_index(place, COUNTS)] = select(counts, 1.0, 0.0)


@formula
def _blur_pictures_down(rings: Memory, place: Place) -> None:
    terms = map(window_terms, _column(rings, place, RENDER), _column(rings, place, PHOTO))
    _store_blurred(rings, place, zip(*terms, strict=True))


@formula
def _compare(rings: Memory, place: Place, weights: LossWeights, total: Real) -> Real:
    window = Window(*(_blur_across(rings, place, term) for term in range(len(Window._fields))))
    render, photo, counts = (rings.lanes(_index(place, plane)) for plane in (RENDER, PHOTO, COUNTS))
    for plane, gradient in enumerate(ssim_backward(window, counts), start=D_MEAN):
        rings[_index(place, plane)] = gradient
    return total + counts * pixel_loss(render, photo, window, weights)


@formula
def _blur_gradients_down(rings: Memory, place: Place) -> None:
    _store_blurred(rings, place, (_column(rings, place, plane) for plane in (D_MEAN, D_SQUARES, D_PRODUCT)))


@formula
def _write_gradient(
    rings: Memory, place: Place, d_render: Memory, weights: LossWeights, d_loss: Real
) -> None:
    blurred = WindowGradient(
        *(_blur_across(rings, place, term) for term in range(len(WindowGradient._fields)))
    )
    render, photo, counts = (rings.lanes(_index(place, plane)) for plane in (RENDER, PHOTO, COUNTS))
    d_render[place.column] = pixel_loss_backward(render, photo, blurred, weights, counts * d_loss)


@formula
def _zeros(like: Memory) -> Real:
    return filled(like, 0.0)


@formula
def _store(target: Memory, vector: Real) -> None:
    target[0] = vector


@subroutine
def _read_row(job: LossJob, channel: int, row: int, worker: int) -> None:
    """Beyond the photo's edges every texel reads as ignored."""
    rings, texels = job.rings[worker], job.padded_texels[worker]
    height, width = job.texels.shape
    nearest = min(max(row, 0), height - 1)
    source, keep = job.texels[nearest], -np.int32(row == nearest)
    for column in range(width):
        texels[column] = source[column] & keep
    for column in range(0, width, LANES):
        place = Place(row, column, rings.shape[2])
        _read(rings, place, job.image[channel, nearest], texels, np.int32(channel), job.background[channel])


@parallel
def compare_strip(job: LossJob, task: int, worker: int) -> None:
    (height, width), (strip, channel), rings = job.texels.shape, divmod(task, 3), job.rings[worker]
    top, stride = strip * job.strip_height, rings.shape[2]
    bottom = min(top + job.strip_height, height)

    for newest in range(top - 2 * WINDOW_RADIUS, bottom + 2 * WINDOW_RADIUS):
        _read_row(job, channel, newest, worker)

        row = newest - WINDOW_RADIUS
        if row >= top - WINDOW_RADIUS:
            total = _zeros(rings)
            for column in range(0, width, LANES):
                _blur_pictures_down(rings, Place(row, column, stride))
            for column in range(0, width, LANES):
                total = _compare(rings, Place(row, column, stride), job.weights, total)
            if top <= row < bottom:
                _store(job.row_losses[channel, row], total)

        row -= WINDOW_RADIUS
        if row >= top:
            d_render = job.d_image[channel, row]
            for column in range(0, width, LANES):
                _blur_gradients_down(rings, Place(row, column, stride))
            for column in range(0, width, LANES):
                _write_gradient(rings, Place(row, column, stride), d_render, job.weights, job.d_loss)


def mean_loss(
    image: np.ndarray,
    d_image: np.ndarray,
    photo: Photo,
    background: np.ndarray,
    weights: LossWeights,
    buffer: Buffers,
) -> float:
    """The loss of a planar image whose rows are padded to whole vectors. Its gradient goes into `d_image`."""
    (height, width), workers = photo.texels.shape[:2], worker_count()
    strips, columns = min(2 * workers, -(-height // MIN_STRIP_HEIGHT)), width + -width % LANES
    rings = buffer("rings", (workers, RING_ROWS, PLANES, columns + 2 * LANES))
    rings[..., :LANES] = rings[..., -LANES:] = 0
    job = LossJob(
        image,
        d_image,
        texels=np.require(photo.texels, requirements=["C", "W"]).view(np.int32)[..., 0],
        background=background,
        weights=LossWeights(*map(float, weights)),
        d_loss=1 / (3 * max(photo.counted_pixels, 1)),
        strip_height=-(-height // strips),
        rings=rings,
        padded_texels=np.zeros((workers, columns), np.int32),
        row_losses=buffer("row_losses", (3, height, LANES)),
    )
    compare_strip(3 * strips, job)
    if weights.doubt:
        discount(image, d_image, job.texels, background, job.weights.doubt)
    return float(job.row_losses.sum()) * job.d_loss
