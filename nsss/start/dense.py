"""Starting points wherever the photos show something that has no sparse points, and most on detail."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.photo import Photo
from nsss.start.depth_maps import SOLID, DepthMap, confirmed_depth_maps, grid_rays, rays_of, votes_on

SIZE = 128  # a depth map's longer side
MOST_COVERING = 100_000  # sparse points that are looked at
GUESSED_WEIGHT = 0.5  # of a pixel whose depth comes from those around it
COVERING_DEPTH = 1.5  # a sparse point up to this many times deeper than a pixel's depth makes it no gap
UPRIGHT = 0.7  # how well the photos must agree on which way is up, for there to be a sky
SKY_SLOPE = 8.0  # grey levels a pixel: what has more texture than this is no sky
SKY_BLUE, SKY_WHITE = 25, 220  # grey levels: of blue over red, and of an overcast sky
SKY_DEPTH = 3.0  # times the farthest depth that was tried


def dense_points(
    cameras: Sequence[Camera],
    photos: Sequence[Photo],
    known: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their uint8 colours: as large a share of `count` as the `known` points leave gaps."""
    known = thinned(known, MOST_COVERING)
    maps = confirmed_depth_maps(cameras, photos, known, SIZE)
    up = -np.mean([each.thumbnail.camera.rotation[1] for each in maps], axis=0)
    filled = [_filled(each, up) for each in maps]
    weights = [_weights(each, inverse, maps) for each, inverse in zip(maps, filled, strict=True)]
    whole = sum(each.sum() for each in weights)
    weights = [
        weight * _gaps(each, inverse, known) + 1e-12
        for each, inverse, weight in zip(maps, filled, weights, strict=True)
    ]
    shares = np.array([each.sum() for each in weights])
    count = round(count * shares.sum() / whole)

    points, colours = [], []
    for each, inverse, weight, share in zip(
        maps, filled, weights, random.multinomial(count, shares / shares.sum()), strict=True
    ):
        camera, texels = each.thumbnail.camera, photos[each.source].texels
        rows, columns = np.divmod(random.choice(weight.size, share, p=weight / weight.sum()), camera.width)
        x, y = columns + random.random(share), rows + random.random(share)
        points.append(camera.centre + rays_of(camera, x, y) / inverse[rows, columns][:, None])
        in_photo = (
            (y * len(texels) / camera.height).astype(int),
            (x * texels.shape[1] / camera.width).astype(int),
        )
        colours.append(texels[in_photo][:, :3])
    return np.concatenate(points), np.concatenate(colours)


def _filled(own: DepthMap, up: np.ndarray) -> np.ndarray:
    """Where stereo cannot tell, as on a blank wall, the surfaces around carry on. The sky lies far away."""
    sure = np.isfinite(own.inverse)
    values = np.nan_to_num(own.inverse)
    guess = np.full(sure.shape, np.median(values[sure]) if sure.any() else 1 / own.usual)
    for sigma in (24, 9, 3):  # each counts where it has confirmed pixels within reach
        total, cover = gaussian_filter(np.stack([values, sure]), (0, sigma, sigma), truncate=2.5)
        guess = (total + 0.02 * guess) / (cover + 0.02)
    guess = np.maximum(guess, own.least_usual_inverse)
    skyward = (grid_rays(own.thumbnail.camera) @ up > 0).reshape(sure.shape) & (np.linalg.norm(up) > UPRIGHT)
    # Matching carries a roof's depth on into a clear sky, and every photo does so alike.
    red, _, blue = own.thumbnail.texels[..., :3].transpose(2, 0, 1).astype(int)
    is_open = (gaussian_filter(_slopes(own), 2) < SKY_SLOPE) & ((blue > red + SKY_BLUE) | (red > SKY_WHITE))
    is_sky = skyward & np.logical_and.accumulate(is_open)  # at any depth but a great one, it would float
    return np.where(is_sky, 1 / (SKY_DEPTH * own.farthest), np.where(sure, values, guess))


def _gaps(own: DepthMap, inverse: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Sparse points are more exact. Rough ones in front of them would hide a fine texture for good."""
    camera, nearest = own.thumbnail.camera, np.full(inverse.shape, np.inf)
    pixels, depths = camera.pixels_of(known[camera.sees(known)])
    np.minimum.at(nearest, tuple(pixels.astype(int).T[::-1]), depths)
    return (minimum_filter(nearest, 3) * inverse > COVERING_DEPTH).ravel()


def _slopes(own: DepthMap) -> np.ndarray:
    grey = own.thumbnail.texels[..., :3].mean(axis=2)
    return np.hypot(*(gaussian_filter(grey, 1, order) for order in ((0, 1), (1, 0))))


def _weights(own: DepthMap, inverse: np.ndarray, maps: Sequence[DepthMap]) -> np.ndarray:
    """Each pixel's chance of a point. A guess that other maps see through has next to none."""
    texels, votes = own.thumbnail.texels, votes_on(own.points(inverse), own, maps)
    detail = 1 + _slopes(own)
    trust = np.where(np.isfinite(own.inverse.ravel()), 1, GUESSED_WEIGHT * (votes.see_through <= votes.agree))
    return (detail * (texels[..., 3] >= SOLID)).ravel() * trust / np.sqrt(np.maximum(votes.see, 1)) + 1e-9
