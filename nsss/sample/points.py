"""A sparse cloud like structure from motion's: surface points, mostly on edges, seen in several photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nsss.arrays import unit
from nsss.camera import Camera
from nsss.sample.diorama import Diorama
from nsss.sample.ground import RADIUS
from nsss.sample.photograph import contrast, rays

POINTS = 8000
DARK = 12  # of 255: a feature detector finds nothing in a darker pixel
TRACK_LENGTH = 5


@dataclass(frozen=True, eq=False)
class Points:
    positions: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3) uint8
    tracks: np.ndarray  # (views, n): True where a photo shows the point


def find_points(diorama: Diorama, cameras: Sequence[Camera], photos: Sequence[np.ndarray]) -> Points:
    random = np.random.default_rng(0)
    positions, colours = [], []
    for camera, photo in zip(cameras, photos, strict=True):
        interest = ((contrast(photo).clip(0, 30) + 4) * (photo.max(axis=2) > DARK)).ravel()
        count = min(POINTS // len(cameras) + 1, int(np.count_nonzero(interest)) // 8)
        chosen = random.choice(len(interest), count, replace=False, p=interest / interest.sum())
        rows, columns = np.divmod(chosen, camera.width)
        origin, directions = rays(camera, columns + 0.5, rows + 0.5)
        positions.append(origin + diorama.depths(origin, directions)[0][:, None] * directions)
        colours.append(photo[rows, columns])
    found = np.concatenate(positions)
    seen = np.stack([_seen_by(camera, diorama, found) for camera in cameras])
    # A pixel on a silhouette may be lit although the ray through its centre meets nothing.
    kept = (seen.sum(axis=0) >= 2) & (np.hypot(found[:, 0], found[:, 1]) < RADIUS)
    # Real tracks are short: keep a few of the photos that see each point.
    ranks = np.argsort(np.argsort(random.random(seen.shape) - seen, axis=0), axis=0)
    return Points(found[kept], np.concatenate(colours)[kept], (seen & (ranks < TRACK_LENGTH))[:, kept])


def _seen_by(camera: Camera, diorama: Diorama, points: np.ndarray) -> np.ndarray:
    offsets = points - camera.centre
    depths, _ = diorama.depths(camera.centre, unit(offsets))
    return camera.sees(points) & (abs(depths - np.linalg.norm(offsets, axis=1)) < diorama.lattice.cell)
