"""A loop around or in front of a scene, which keeps to where it was photographed from."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from nsss.arrays import thinned, unit
from nsss.camera import Camera
from nsss.paths.framing import SAMPLED_POINTS, Framing, depths_of, look_at, looks_down, middle_of, poses_of
from nsss.paths.shot import Shot, centred, typical_lens
from nsss.paths.surface import surface_normal

SECONDS = 8.0
PHASES = np.linspace(0, 2 * np.pi, 240, endpoint=False)
WIDEST_GAP = math.radians(75)  # between neighbouring cameras, for a ring to count as whole
HIGHEST = math.radians(75)
SURVEY_TILT = math.radians(20)  # from straight down: slopes show, and sides that no photo saw hardly do
SWAY = 0.08  # of the distance to what is in view
LONE_LENS = centred(1280, 720, 800.0, 800.0)


def orbit_capture(cameras: Sequence[Camera], points: np.ndarray, framing: Framing) -> Shot:
    """The orbit for a capture. It keeps clear of the (n, 3) world points."""
    positions, rotations = poses_of(cameras)
    forwards = rotations[:, 2]
    facing = np.array([camera.sees(framing.centre[None])[0] for camera in cameras])
    if looks_down(forwards, framing.up):
        path, targets = _over_survey(positions, framing)
    elif facing.mean() >= 0.7 and facing.sum() >= 3:
        path, targets = _around_subject(positions[facing], points, framing), framing.centre
    else:
        path, targets = _on_the_spot(positions, forwards, depths_of(cameras, points), framing)
    return _shot(typical_lens(cameras, framing.up), path, targets, framing.up)


def orbit_model(points: np.ndarray, framing: Framing) -> Shot:
    """For a model alone, of (n, 3) world points: a ring above its ground, or an oval in front of its wall."""
    normal = surface_normal(thinned(points, SAMPLED_POINTS), framing.centre)
    if normal is not None and abs(normal @ framing.up) < 0.8:
        path = _oval(framing.centre + 0.7 * framing.radius * normal, framing.centre, framing.up, 0.3)
    else:
        rings = [
            _on_sphere(framing, PHASES, math.radians(elevation), framing.radius * scale)
            for scale, elevation in product([1.0, 0.8, 0.6, 1.3], [25, 35, 50])
        ]
        path = _first_clear(rings, points, framing.radius / 5)
    return _shot(LONE_LENS, path, framing.centre, framing.up)


def _shot(lens: Camera, path: np.ndarray, targets: np.ndarray, up: np.ndarray) -> Shot:
    pairs = zip(path, np.broadcast_to(targets, path.shape), strict=True)
    return Shot([look_at(lens, position, target, up) for position, target in pairs], SECONDS, closed=True)


def _around_subject(positions: np.ndarray, points: np.ndarray, framing: Framing) -> np.ndarray:
    """A ring if the cameras surround the subject, and otherwise an oval within the side that they cover."""
    x, y, z = framing.level @ (positions - framing.centre).T
    azimuths, elevations = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)).clip(-HIGHEST, HIGHEST)
    log_distances = np.log(np.sqrt(x * x + y * y + z * z))
    start, span = _covered(azimuths)
    if span > 2 * np.pi - WIDEST_GAP:
        around, bob = azimuths[0] + PHASES, np.zeros_like(PHASES)
    else:
        left, right = start + np.quantile((azimuths - start) % (2 * np.pi), [0.1, 0.9], method="nearest")
        around = (left + right) / 2 + 0.45 * (right - left) * np.sin(PHASES)
        bob = min(np.ptp(np.quantile(elevations, [0.25, 0.75])) / 2, (right - left) / 6) * np.cos(PHASES)

    # The distance follows the cameras', as when a room's walls kept them closer on one side.
    log_distances = log_distances.clip(*np.quantile(log_distances, [0.1, 0.9]))
    weights = np.exp(4 * np.cos(around[:, None] - azimuths))
    bulge = weights @ log_distances / weights.sum(axis=1) - log_distances.mean()
    paths = [
        _on_sphere(
            framing,
            around,
            np.quantile(elevations, high) + bob,
            np.exp(np.quantile(log_distances, far) + bulge),
        )
        for far, high in product([0.5, 0.25, 0.75], [0.5, 0.75, 0.9, 0.25])
    ]
    return _first_clear(paths, points, 0.5 * np.quantile(_clearances(thinned(positions, 200), points), 0.25))


def _over_survey(positions: np.ndarray, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    """An oval within the flight, at its height, looking down and a little inwards."""
    middle, ground = middle_of(positions), framing.level[:2]
    offsets = (positions - middle) @ ground.T
    long_way = np.linalg.eigh(unit(offsets).T @ unit(offsets))[1][:, 1] @ ground
    axes = np.array([long_way, np.cross(framing.up, long_way)])
    reach = np.median(np.abs((positions - middle) @ axes.T), axis=0)
    circle = np.column_stack([np.cos(PHASES), np.sin(PHASES)])
    path = middle + circle * reach @ axes
    return path, path - framing.radius * (framing.up + math.tan(SURVEY_TILT) * circle @ axes)


def _on_the_spot(
    positions: np.ndarray, forwards: np.ndarray, depths: np.ndarray, framing: Framing
) -> tuple[np.ndarray, np.ndarray]:
    """With no one subject, as in a room or a street: look all round if the photos do, or else sway."""
    index = np.linalg.norm(positions - middle_of(positions), axis=1).argmin()
    spot, depth = positions[index], depths[index]
    x, y, z = framing.level @ forwards.T
    headings = np.arctan2(y, x)
    if _covered(headings)[1] > 2 * np.pi - WIDEST_GAP:
        turned = framing.directions(headings[index] + PHASES, np.median(np.arctan2(z, np.hypot(x, y))))
        path = spot + SWAY * depth * (turned - turned[0]) / 2
        return path, path + depth * turned
    target = spot + depth * forwards[index]
    return _oval(spot, target, framing.up, SWAY), target


def _oval(spot: np.ndarray, target: np.ndarray, up: np.ndarray, width: float) -> np.ndarray:
    """Around the spot and across the view, reaching `width` times the target's distance to either side."""
    right, down, _ = look_at(LONE_LENS, spot, target, up).rotation * width * np.linalg.norm(target - spot)
    return spot + np.outer(np.sin(PHASES), right) - np.outer(np.cos(PHASES), down / 2)


def _covered(angles: np.ndarray) -> tuple[float, float]:
    """The start and length of the shortest arc that holds all the angles."""
    ordered = np.sort(angles)
    gaps = np.diff(ordered, prepend=ordered[-1] - 2 * np.pi)
    return ordered[gaps.argmax()], 2 * np.pi - gaps.max()


def _on_sphere(
    framing: Framing, azimuths: np.ndarray, elevations: np.ndarray | float, distances: np.ndarray | float
) -> np.ndarray:
    return framing.centre + (framing.directions(azimuths, elevations).T * distances).T


def _first_clear(paths: list[np.ndarray], points: np.ndarray, enough: float) -> np.ndarray:
    """The first path that stays `enough` away from the scene or, failing that, the farthest from it."""
    least = []
    for path in paths:
        least.append(_clearances(path[::3], points).min())
        if least[-1] >= enough:
            return path
    return paths[np.argmax(least)]


def _clearances(positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far each position is from the scene. A few floating points are no obstacle."""
    if not len(points):
        return np.zeros(len(positions))
    here, there = positions - positions[0], thinned(points, SAMPLED_POINTS) - positions[0]
    squares = (here**2).sum(axis=1)[:, None] + (there**2).sum(axis=1) - 2 * here @ there.T
    few = len(there) // 1000
    return np.sqrt(np.partition(squares, few, axis=1)[:, few].clip(0))
