"""Starting points from the photos alone: along a pixel's ray, take the depth at which nearby photos agree."""

from collections.abc import Sequence

import numpy as np

from nsss.camera import Camera
from nsss.photo import IGNORED, Photo
from nsss.train.frame import spread_out, without_strays

SOURCE_VIEWS, NEIGHBOURS, DEPTHS = 48, 6, 48
DEPTH_RANGE = (0.3, 3.0)  # times the distance to what the cameras look at
MAX_DISAGREEMENT = 90  # summed over four 8-bit channels: an occluded view costs no more than this
UNSEEN_DISAGREEMENT = 72  # any less, and rays would rather end where no other photo looks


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


def guess_points(
    cameras: Sequence[Camera], photos: Sequence[Photo], count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` (n, 3) points and their uint8 colours."""
    usual = without_strays(cameras)
    centres = np.array([camera.centre for camera in cameras])
    depths = viewing_distance(usual) * np.geomspace(*DEPTH_RANGE, DEPTHS)
    sources = spread_out([cameras.index(camera) for camera in spread_out(usual, SOURCE_VIEWS)], count)

    points, colours = [], []
    for source in sources:
        camera, texels = cameras[source], photos[source].texels
        solid = np.flatnonzero(texels[..., 3] > 127)
        chosen = random.choice(solid if len(solid) else texels[..., 3].size, count // len(sources))
        rows, columns = np.divmod(chosen, camera.width)
        slopes = (columns + 0.5 - camera.cx) / camera.fx, (rows + 0.5 - camera.cy) / camera.fy
        rays = np.stack([*slopes, np.ones(len(chosen))], axis=1) @ camera.rotation
        # Each ray tries depths of its own, so that the points do not lie in sheets.
        tried = depths * (depths[1] / depths[0]) ** random.random((len(chosen), 1))
        candidates = camera.centre + rays[:, None] * tried[..., None]

        costs = random.random(tried.shape)
        for other in np.argsort(np.linalg.norm(centres - camera.centre, axis=1))[1 : NEIGHBOURS + 1]:
            costs += _disagreement(candidates, texels[rows, columns], cameras[other], photos[other])
        points.append(candidates[np.arange(len(chosen)), costs.argmin(axis=1)])
        colours.append(texels[rows, columns, :3])
    return np.concatenate(points), np.concatenate(colours)


def _disagreement(candidates: np.ndarray, expected: np.ndarray, camera: Camera, photo: Photo) -> np.ndarray:
    """How unlike its ray's texel each of the (rays, depths, 3) candidates looks in another photo."""
    pixels, depths = camera.pixels_of(candidates.reshape(-1, 3))
    x, y = pixels.T
    seen = (depths > 0) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    found = photo.texels[np.where(seen, y, 0).astype(int), np.where(seen, x, 0).astype(int)]
    seen &= found[:, 3] != IGNORED
    shape = candidates.shape[:2]
    errors = np.abs(found.reshape(*shape, 4).astype(np.int16) - expected[:, None]).sum(axis=2)
    return np.where(seen.reshape(shape), np.minimum(errors, MAX_DISAGREEMENT), UNSEEN_DISAGREEMENT)
