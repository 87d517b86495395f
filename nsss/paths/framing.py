"""What a scene is about, and which way is up in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nsss.arrays import thinned, unit
from nsss.camera import Camera
from nsss.paths.surface import surface_normal

PLY_UP = (0.0, -1.0, 0.0)
TILTED_UP = (0.0, -0.9, -0.436)  # in the axes of a first photo that looks down a little, as most do
SAMPLED_CAMERAS, SAMPLED_POINTS = 200, 10_000
ROLL = 0.1  # radians: a hand-held camera is level to about this
ELEVATION = 0.35  # radians, about: a subject looks best from a little above
ALIGNED = 0.85  # the length of a mean of unit vectors that all point one way


@dataclass(frozen=True, eq=False)
class Framing:
    """In world coordinates and float64."""

    centre: np.ndarray  # (3,): what the capture is about
    up: np.ndarray  # (3,), of unit length
    radius: float  # how far from the centre one stands to see it, as the cameras did

    @property
    def level(self) -> np.ndarray:
        """The rotation whose rows are two horizontal directions and then `up`."""
        first = _across(self.up)
        return np.array([first, np.cross(self.up, first), self.up])

    def directions(self, azimuths: np.ndarray, elevations: np.ndarray | float) -> np.ndarray:
        """(n, 3) unit vectors, from angles about `up` and above the horizon."""
        across, rise = np.cos(elevations), np.broadcast_to(np.sin(elevations), azimuths.shape)
        return np.column_stack([across * np.cos(azimuths), across * np.sin(azimuths), rise]) @ self.level


def look_at(camera: Camera, position: np.ndarray, target: np.ndarray, up: np.ndarray) -> Camera:
    """The camera's lens and size, moved to `position`, aimed at `target` and held level."""
    forward = unit(np.asarray(target, np.float64) - position)
    right = np.cross(forward, up)
    right = unit(right) if np.linalg.norm(right) > 1e-9 else _across(forward)
    return posed(camera, np.array([right, np.cross(forward, right), forward]), position)


def posed(camera: Camera, rotation: np.ndarray, position: np.ndarray) -> Camera:
    return replace(camera, rotation=rotation, translation=-rotation @ position)


def framing_of_cameras(cameras: Sequence[Camera], points: np.ndarray) -> Framing:
    """The framing of a capture. The (n, 3) world points, of which there may be none, give its depth."""
    positions, rotations = poses_of(cameras)
    depths = depths_of(cameras, points)
    centre = _meeting_point(positions, rotations[:, 2], depths)
    radius = max(np.median(np.linalg.norm(positions - centre, axis=1)), np.median(depths))
    return Framing(centre, _up(positions, rotations, float(np.median(depths))), float(radius))


def framing_of_points(
    points: np.ndarray, weights: np.ndarray | None = None, known_up: np.ndarray | None = None
) -> Framing:
    """The framing of a model without a capture, from its (n, 3) world points and, say, their opacities.

    An unknown up is −y, as PLY files have it, unless a ground tilts it or shows the model to be z-up.
    """
    from scipy.spatial import KDTree  # slow to import, and a capture has no need of it

    points = np.asarray(points, np.float64)
    weights = np.ones(len(points)) if weights is None else np.abs(np.asarray(weights, np.float64))
    usable = np.isfinite(points).all(axis=1) & (weights > 0)
    if not usable.any():
        return Framing(np.zeros(3), np.array(PLY_UP), 1.0)
    points, weights = thinned(points[usable], SAMPLED_POINTS), thinned(weights[usable], SAMPLED_POINTS)

    # Components crowd where the photos show most detail.
    gaps = KDTree(points).query(points, [min(16, len(points))])[0][:, 0]
    if least := np.quantile(gaps, 0.1):
        weights = weights * (least / np.maximum(gaps, least)) ** 2
    centre = _weighted_median(points, weights)
    radius = 3.5 * float(_weighted_median(np.linalg.norm(points - centre, axis=1), weights))

    up = surface_normal(points, centre)
    if up is None:  # perhaps an object that was cut out, and so should be shown whole
        middle = np.quantile(points, [0.005, 0.995], axis=0).mean(axis=0)
        whole = 2.6 * float(np.quantile(np.linalg.norm(points - middle, axis=1), 0.99))
        if whole < 4 * radius:
            centre, radius = middle, whole
    if up is None or not (up @ TILTED_UP > 0.82 or up[2] > 0.99):
        up = np.array(PLY_UP)
    return Framing(centre, up if known_up is None else known_up, radius or 1.0)


def front_camera(cameras: Sequence[Camera], framing: Framing) -> Camera:
    """The one that faces the subject best, from the usual side and distance, and a little above."""
    positions, rotations = poses_of(cameras)
    misses = np.linalg.norm((positions - framing.centre) / framing.radius + rotations[:, 2], axis=1)
    tilts = np.abs(rotations[:, 2] @ framing.up + ELEVATION)
    headings = rotations[:, 2] @ framing.level[:2].T
    return cameras[int(np.argmin(misses + tilts - 2 * headings @ headings.mean(axis=0)))]


def solid_points(origin: np.ndarray, means: np.ndarray, opacities: np.ndarray) -> np.ndarray:
    """World points on a model's surfaces: a sample of the more opaque half of its components."""
    return origin + thinned(means[opacities >= np.median(opacities)], SAMPLED_POINTS)


def looks_down(forwards: np.ndarray, up: np.ndarray) -> bool:
    """Whether cameras with these (n, 3) lines of sight are a survey from above."""
    return bool(np.median(forwards @ up) < -0.95)


def middle_of(points: np.ndarray) -> np.ndarray:
    """The mean of all but strays. Unlike the median, it lies in the plane of a tilted, flat set."""
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[distances <= 4 * np.median(distances)].mean(axis=0)


def poses_of(cameras: Sequence[Camera]) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 3) positions and (n, 3, 3) rotations, whose rows are right, down and forward."""
    return np.array([c.centre for c in cameras]), np.array([c.rotation for c in cameras], np.float64)


def depths_of(cameras: Sequence[Camera], points: np.ndarray) -> np.ndarray:
    """For each camera, the distance to what is in the middle of its picture."""
    sample = thinned(points, SAMPLED_POINTS)
    stride = len(cameras) // SAMPLED_CAMERAS + 1
    depths = np.full(len(cameras), np.nan)
    for index in range(0, len(cameras), stride):
        camera = cameras[index]
        pixels, along = camera.pixels_of(sample)
        middle = camera.holds(2 * pixels - (camera.width / 2, camera.height / 2), along)
        if middle.any():
            depths[index] = np.median(along[middle])
    if np.isnan(depths).all():
        positions = poses_of(cameras)[0]
        spread = np.median(np.linalg.norm(positions - middle_of(positions), axis=1))
        return np.full(len(cameras), spread or 1.0)
    return np.where(np.isnan(depths), np.nanmedian(depths), depths)


def _across(direction: np.ndarray) -> np.ndarray:
    axis = np.eye(3)[np.abs(direction).argmin()]
    return unit(axis - direction * (axis @ direction))


def _meeting_point(positions: np.ndarray, forwards: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Where the lines of sight cross. If they are parallel or fan out, the middle of what they hit."""
    middle = centre = middle_of(positions + depths[:, None] * forwards)
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None]
    for _ in range(8):
        misses = np.linalg.norm(np.einsum("nij,nj->ni", across, centre - positions), axis=1)
        weights = _trust(misses, 3 * np.median(misses) + 1e-6 * np.median(depths))
        pull = np.einsum("n,nij,nj->i", weights, across, positions - middle)
        centre = middle + np.linalg.solve(np.einsum("n,nij->ij", weights, across) + 1e-3 * np.eye(3), pull)
    aims = (unit(centre - positions) * forwards).sum(axis=1)
    parallel = np.linalg.norm(weights @ forwards) > np.cos(2 * ROLL)
    return centre if np.median(aims) > ALIGNED and not parallel else middle


def _up(positions: np.ndarray, rotations: np.ndarray, depth: float) -> np.ndarray:
    """People pitch a camera freely but hardly roll it, so up is at right angles to every picture's horizon.

    Where all horizons are parallel that leaves a choice, which `guess` settles. It also gives the sign.
    """
    right, down, forward = rotations.mean(axis=0)
    horizons, guess = rotations[:, 0], -down
    if _is_survey(positions, rotations, depth):
        guess = -forward
    elif _is_sideways(rotations):
        # Most cameras look down a little. If these do not, go by the way that phones store a portrait.
        horizons, guess = rotations[:, 1], right if unit(right) @ forward < -ROLL else -right
    up = guess = unit(guess) if np.linalg.norm(guess) > 1e-6 else -rotations[0, 1]
    for _ in range(8):
        weights = _trust(horizons @ up, ROLL)
        up = unit(np.linalg.solve((horizons.T * weights) @ horizons + 0.005 * np.eye(3), guess))
    return up


def _is_survey(positions: np.ndarray, rotations: np.ndarray, depth: float) -> bool:
    """All look one way, but with any side up, or from all over a wide plane that faces the scene."""
    _, down, forward = rotations.mean(axis=0)
    if np.linalg.norm(forward) < ALIGNED:
        return False
    axes = unit(np.array([np.cross(down, forward), down, forward]))
    rolls = np.arctan2(*(axes[:2] @ rotations[:, 1].T))
    squared = abs(np.exp(4j * rolls).mean()) > 0.5  # as a mixture of landscapes and portraits is
    if np.linalg.norm(down) < 0.6 or (not squared and np.linalg.norm(forward) > 0.98):
        return True
    wide, long, deep = np.median(np.abs((positions - middle_of(positions)) @ axes.T), axis=0)
    return bool(min(wide, long) > max(0.2 * depth, 8 * deep))


def _is_sideways(rotations: np.ndarray) -> bool:
    """Portraits that are stored on their side: their columns, not their rows, sweep a plane."""
    rows, columns = (np.linalg.eigvalsh(axes.T @ axes / len(axes)) for axes in rotations.swapaxes(0, 1)[:2])
    right, down, _ = np.linalg.norm(rotations.mean(axis=0), axis=1)
    return bool(columns[0] < min(2 * ROLL**2, rows[0] + ROLL**2) and columns[1] > 0.3 and right > down)


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")


def _trust(errors: np.ndarray, usual: float) -> np.ndarray:
    """Weights that sum to one, and that all but ignore a stray."""
    weights = 1 / (1 + (errors / usual) ** 2) ** 2
    return weights / weights.sum()
