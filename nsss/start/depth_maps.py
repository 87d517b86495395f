"""Depth maps of some of the photos, each kept only where the others confirm it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from nsss.arrays import thinned, unit
from nsss.camera import Camera
from nsss.cores import thread_count
from nsss.normalisation import without_strays
from nsss.photo import IGNORED, Photo
from nsss.start.matching import Thumbnail, inverse_depths

MOST_MAPS, MOST_THREADS = 32, 16
MATCHED_PHOTOS, COMPARED_MAPS = 4, 10  # for each map
BEST_ANGLE = np.radians(8)  # between two rays to a point: narrower says little, and wider looks different
MOST_KNOWN, LEAST_KNOWN, PROBES = 20_000, 20, 48
DEPTH_MARGINS = (0.7, 1.5)  # on the depths of a photo's nearest and farthest sparse points
DEPTH_RANGE = (0.3, 12.0)  # without any: times the distance to what the cameras look at
AGREEMENT, CLEARANCE = 0.025, 0.1  # relative depths within the first agree, and beyond the second conflict
SOLID, CLEAR = 128, 16  # the alphas from which a pixel shows something, and below which it is empty


class DepthMap(NamedTuple):
    source: int  # its photo
    thumbnail: Thumbnail
    inverse: np.ndarray  # (height, width) inverse depths
    usual: float  # the median depth of the sparse points in view
    farthest: float
    overlaps: np.ndarray  # with each photo: the share of its view that they have in common

    @property
    def least_usual_inverse(self) -> float:
        """That of the farthest sparse points."""
        return DEPTH_MARGINS[1] / self.farthest

    def points(self, inverse: np.ndarray) -> np.ndarray:
        """(pixels, 3), at these inverse depths."""
        return self.thumbnail.camera.centre + grid_rays(self.thumbnail.camera) / inverse.reshape(-1, 1)


class Votes(NamedTuple):
    """For each of some points, how many maps find a surface there, find one behind it, and could see it."""

    agree: np.ndarray
    see_through: np.ndarray
    see: np.ndarray


def rays_of(camera: Camera, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """In the world, with a depth of 1."""
    return np.c_[(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, np.ones(len(x))] @ camera.rotation


def grid_rays(camera: Camera) -> np.ndarray:
    y, x = np.indices((camera.height, camera.width)).reshape(2, -1) + 0.5
    return rays_of(camera, x, y)


def viewing_distance(cameras: Sequence[Camera]) -> float:
    """How far it is to where the optical axes meet or, if they do not, a guess from the cameras' spread."""
    centres = np.array([camera.centre for camera in cameras])
    centres -= centres.mean(axis=0)
    axes = np.array([camera.rotation[2] for camera in cameras])
    spread = float(np.linalg.norm(centres, axis=1).max())
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    focus = np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, centres), rcond=1e-3)[0]
    distance = float(np.median(np.sum((focus - centres) * axes, axis=1)))
    return distance if distance > 0.25 * spread else 2 * spread or 1.0


def confirmed_depth_maps(
    cameras: Sequence[Camera], photos: Sequence[Photo], known: np.ndarray, size: int
) -> list[DepthMap]:
    """They are NaN where in doubt. `known` points say which depths to try. `size` is their longer side."""
    usual, places = without_strays(cameras), {camera: place for place, camera in enumerate(cameras)}
    sources = [
        places[usual[i]] for i in np.unique(np.linspace(0, len(usual) - 1, MOST_MAPS).round().astype(int))
    ]
    distance, known = viewing_distance(usual), thinned(known, MOST_KNOWN)
    centres = np.array([camera.centre for camera in cameras])
    thumbnail = cache(lambda photo: Thumbnail.of(cameras[photo], photos[photo], size))

    def matched(source: int) -> DepthMap:
        camera = cameras[source]
        if len(seen := known[camera.sees(known)]) >= LEAST_KNOWN:
            nearest, farthest = np.quantile(camera.pixels_of(seen)[1], [0.01, 0.99]) * DEPTH_MARGINS
        else:
            nearest, farthest = distance * np.array(DEPTH_RANGE)
            seen = camera.centre + grid_rays(camera.resized(8, 6)) * distance
        usual_depth = float(np.median(camera.pixels_of(seen)[1]))
        probes = thinned(seen, PROBES)
        shared = np.array([other.sees(probes) for other in cameras])
        suits = np.sum(shared * _suitability(probes - camera.centre, probes - centres[:, None]), axis=1)
        others = [thumbnail(i) for i in np.argsort(-suits)[:MATCHED_PHOTOS] if suits[i] > 1e-3]
        inverse = inverse_depths(thumbnail(source), others, nearest, farthest)
        return DepthMap(source, thumbnail(source), inverse, usual_depth, farthest, shared.mean(axis=1))

    def confirmed(own: DepthMap) -> DepthMap:
        votes = votes_on(own.points(own.inverse), own, maps)
        is_beyond = own.inverse.ravel() < own.least_usual_inverse  # an error there is never seen through
        least = np.where(is_beyond, 4, 3 if len(maps) > 24 else 2)
        holds = (votes.agree >= least) & (votes.agree >= votes.see / 4)
        holds &= own.inverse.ravel() * own.farthest > 1 + AGREEMENT  # the last plane wins all beyond it
        holds = holds.reshape(own.inverse.shape) & (own.thumbnail.texels[..., 3] >= SOLID)
        holds &= gaussian_filter(holds * 1.0, 2) > 0.5  # specks agree by chance
        return own._replace(inverse=np.where(holds, own.inverse, np.nan))

    with ThreadPoolExecutor(thread_count(MOST_THREADS)) as pool:
        maps = list(pool.map(matched, sources))
        return list(pool.map(confirmed, maps))


def votes_on(points: np.ndarray, own: DepthMap, maps: Sequence[DepthMap]) -> Votes:
    """From the maps that overlap `own` most, which is among them."""
    votes, centre = Votes(*np.zeros((3, len(points)), int)), own.thumbnail.camera.centre
    distances = np.linalg.norm([other.thumbnail.camera.centre - centre for other in maps], axis=1)
    closeness = own.overlaps[[other.source for other in maps]] / (distances + np.median(distances) + 1e-30)
    for other in (maps[i] for i in np.argsort(-closeness)[:COMPARED_MAPS]):
        pixels, depths = other.thumbnail.camera.pixels_of(points)
        inside = np.flatnonzero(other.thumbnail.camera.holds(pixels, depths))
        x, y = pixels[inside].astype(int).T
        ratios, alphas = depths[inside] * other.inverse[y, x], other.thumbnail.texels[y, x, 3]
        votes.agree[inside] += np.abs(ratios - 1) < AGREEMENT
        votes.see_through[inside] += (ratios < 1 - CLEARANCE) | ((alphas < CLEAR) & (alphas != IGNORED))
        votes.see[inside] += ~(ratios > 1 + CLEARANCE)
    return votes


def _suitability(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """(photos, probes), from the ways to the probes: best at a moderate angle and the same distance."""
    angles = np.arccos(np.sum(unit(own) * unit(theirs), axis=-1).clip(-1, 1))
    ratios = (np.linalg.norm(theirs, axis=-1) + 1e-30) / (np.linalg.norm(own, axis=-1) + 1e-30)
    return np.exp(-(np.log(angles / BEST_ANGLE + 1e-9) ** 2) / 2) * np.minimum(ratios, 1 / ratios) ** 2
