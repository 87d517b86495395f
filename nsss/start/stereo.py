"""Starting points from the photos: along a pixel's ray, take the depth at which nearby photos agree."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.normalisation import without_strays
from nsss.photo import IGNORED, Photo

SOURCE_VIEWS, NEIGHBOURS, DEPTHS = 48, 6, 48
DEPTH_RANGE = (0.3, 3.0)  # times the distance to what the cameras look at
MAX_DISAGREEMENT = 90  # summed over four 8-bit channels: an occluded view costs no more than this
UNSEEN_DISAGREEMENT = 72  # any less, and rays would rather end where no other photo looks
SOLID = 128  # the alpha from which a pixel shows something

GAP_VIEWS, GAP_CELLS = 128, 600  # cells per photo
GAP_DEPTHS = (0.3, 4.0)  # times the depth of a photo's middling and of its farthest points
MAX_GUIDES = 2000  # known points per photo that guide the depth of its gaps
PULLS = (10, 60)  # the cost of a factor e from the expected depth, above and below the horizon
UPRIGHT = 0.7  # how well the photos must agree on which way is up, for there to be a horizon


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


class Stereo:
    """Both methods return (n, 3) points and their uint8 colours."""

    def __init__(
        self, cameras: Sequence[Camera], photos: Sequence[Photo], random: np.random.Generator
    ) -> None:
        self.cameras, self.photos, self.random = cameras, photos, random
        self.centres = np.array([camera.centre for camera in cameras])
        self.usual = without_strays(cameras)

    def guess_points(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About `count` points, for a capture that has none."""
        near, far = viewing_distance(self.usual) * np.array(DEPTH_RANGE)
        sources, found = self._sources(min(SOURCE_VIEWS, count)), []
        for source in sources:
            alphas = self.photos[source].texels[..., 3]
            solid = np.flatnonzero(alphas >= SOLID)
            pixels = self.random.choice(solid if len(solid) else alphas.size, count // len(sources))
            rows, columns = np.divmod(pixels, alphas.shape[1])
            depths = self._depths(len(pixels), near, far)
            found.append(self._sweep(source, rows, columns, depths, costs=self.random.random(depths.shape)))
        points, colours = zip(*found, strict=True)
        return np.concatenate(points), np.concatenate(colours)

    def fill_gaps(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point for each part of a photo where there is none: sky, blank walls and rarely seen corners."""
        points, colours = np.empty((0, 3)), np.empty((0, 3), np.uint8)
        up = -np.mean([camera.rotation[1] for camera in self.usual], axis=0)
        for source in self.random.permutation(self._sources(GAP_VIEWS)):
            camera = self.cameras[source]
            pixels, depths = camera.pixels_of(np.concatenate([known, points]))
            seen = camera.holds(pixels, depths)
            rows, columns = _gaps(self.photos[source], pixels[seen])
            guides = thinned(np.flatnonzero(seen[: len(known)]), MAX_GUIDES)
            if not (len(rows) and len(guides)):
                continue
            near, far = np.quantile(depths[guides], [0.5, 0.99]) * GAP_DEPTHS

            # Where the photos cannot tell, expect the depth of the points around the gap. Above the horizon
            # expect sky, which would be a floater at any depth but a great one.
            around = KDTree(pixels[guides]).query(np.c_[columns, rows], [*range(1, min(len(guides), 5) + 1)])[
                1
            ]
            skyward = (_rays(camera, rows, columns) @ up > 0) & (np.linalg.norm(up) > UPRIGHT)
            expected = np.where(skyward, far, np.median(depths[guides][around], axis=1))
            tried = self._depths(len(rows), near, far)
            surprise = np.abs(np.log(tried / expected[:, None])) * np.where(skyward, *PULLS)[:, None]
            new_points, new_colours = self._sweep(source, rows, columns, tried, surprise)
            points, colours = np.concatenate([points, new_points]), np.concatenate([colours, new_colours])
        return points, colours

    def _sources(self, most: int) -> list[int]:
        return [self.cameras.index(camera) for camera in thinned(self.usual, most)]

    def _depths(self, rays: int, near: float, far: float) -> np.ndarray:
        """Each ray tries depths of its own, so that the points do not lie in sheets."""
        return near * (far / near) ** ((np.arange(DEPTHS) + self.random.random((rays, 1))) / DEPTHS)

    def _sweep(
        self, source: int, rows: np.ndarray, columns: np.ndarray, depths: np.ndarray, costs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take the best of each pixel's `depths`, with the neighbours' disagreement added to `costs`."""
        camera, texels = self.cameras[source], self.photos[source].texels[rows, columns]
        candidates = camera.centre + _rays(camera, rows, columns)[:, None] * depths[..., None]
        for other in np.argsort(np.linalg.norm(self.centres - camera.centre, axis=1))[1 : NEIGHBOURS + 1]:
            costs = costs + _disagreement(candidates, texels, self.cameras[other], self.photos[other])
        return candidates[np.arange(len(rows)), costs.argmin(axis=1)], texels[:, :3]


def _rays(camera: Camera, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In the world, with a depth of 1."""
    slopes = (columns + 0.5 - camera.cx) / camera.fx, (rows + 0.5 - camera.cy) / camera.fy
    return np.stack([*slopes, np.ones(len(rows))], axis=1) @ camera.rotation


def _gaps(photo: Photo, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle row and column of each solid cell with none of the (n, 2) pixels in or beside it."""
    height, width = photo.texels.shape[:2]
    side = max(round((width * height / GAP_CELLS) ** 0.5), 4)
    empty = np.ones((-(-height // side), -(-width // side)), bool)
    x, y = pixels.astype(int).T
    empty[y // side, x // side] = False
    rows, columns = np.minimum(
        np.argwhere(binary_erosion(empty, np.ones((3, 3)), border_value=1)) * side + side // 2,
        (height - 1, width - 1),
    ).T
    solid = photo.texels[rows, columns, 3] >= SOLID
    return rows[solid], columns[solid]


def _disagreement(candidates: np.ndarray, expected: np.ndarray, camera: Camera, photo: Photo) -> np.ndarray:
    """How unlike its ray's texel each of the (rays, depths, 3) candidates looks in another photo."""
    pixels, depths = camera.pixels_of(candidates.reshape(-1, 3))
    seen = camera.holds(pixels, depths)
    x, y = np.where(seen[:, None], pixels, 0).astype(int).T
    found = photo.texels[y, x]
    seen &= found[:, 3] != IGNORED
    shape = candidates.shape[:2]
    errors = np.abs(found.reshape(*shape, 4).astype(np.int16) - expected[:, None]).sum(axis=2)
    return np.where(seen.reshape(shape), np.minimum(errors, MAX_DISAGREEMENT), UNSEEN_DISAGREEMENT)
