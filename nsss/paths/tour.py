"""A smooth path through a capture's cameras, at an even pace."""

from collections.abc import Sequence

import numpy as np

from nsss.arrays import thinned, unit
from nsss.camera import Camera
from nsss.paths.framing import Framing, depths_of, look_at, looks_down, poses_of
from nsss.paths.route import route_through
from nsss.paths.shot import Shot, between, typical_lens

# Lengths are in radians: a turn counts as itself, and a step as the angle that it spans from the scene.
PACE = 0.7  # a second
SMOOTHING = 0.4
SHORTEST, LONGEST = 4.0, 60.0  # seconds
SAMPLES, MAX_STOPS = 1000, 1000


def tour(cameras: Sequence[Camera], points: np.ndarray, framing: Framing) -> Shot:
    """The (n, 3) world points tell how far away the scene is, and so how fast to go."""
    cameras = thinned(cameras, MAX_STOPS)
    positions, rotations = poses_of(cameras)
    depth, forwards = np.median(depths_of(cameras, points)), rotations[:, 2]
    places = (positions - framing.centre) / depth
    route = route_through(np.hstack([places, forwards]))

    # The camera never rolls. Over a survey it keeps one heading, however often the drone turned.
    upright = framing
    if looks_down(forwards, framing.up):
        heading = np.cross(framing.up, rotations[route[0], 0])
        upright = Framing(framing.centre, unit(heading), framing.radius)
    x, y, z = upright.level @ forwards[route].T
    track = np.column_stack([places[route], np.unwrap(np.arctan2(y, x)), np.arctan2(z, np.hypot(x, y))])
    for _ in range(2):  # shaking adds to the first pass's lengths
        track = _smoothed(_evenly_spaced(track))
    track = _evenly_spaced(track)

    yaws, pitches = track[:, 3], track[:, 4].clip(-1.55, 1.55)
    directions = upright.directions(yaws, pitches)
    lens, path = typical_lens(cameras, framing.up), framing.centre + depth * track[:, :3]
    poses = [
        look_at(lens, at, at + depth * way, upright.up) for at, way in zip(path, directions, strict=True)
    ]
    return Shot(poses, float(np.clip(round(_lengths(track)[-1] / PACE), SHORTEST, LONGEST)))


def _lengths(track: np.ndarray) -> np.ndarray:
    """From the start to each row."""
    return np.linalg.norm(np.diff(track, axis=0, prepend=track[:1]), axis=1).cumsum()


def _evenly_spaced(track: np.ndarray) -> np.ndarray:
    lengths = _lengths(track)
    return between(track, np.interp(np.linspace(0, lengths[-1], SAMPLES), lengths, np.arange(len(track))))


def _smoothed(track: np.ndarray) -> np.ndarray:
    """A Gaussian blur pulls a ring in towards its subject. Adding back the blurred loss undoes that."""
    width = max(SAMPLES * SMOOTHING / max(_lengths(track)[-1], 12 * SMOOTHING), 1)
    reach = int(4 * width)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)

    def blurred(rows: np.ndarray) -> np.ndarray:
        padded = np.pad(rows, [(reach, reach), (0, 0)], "reflect", reflect_type="odd")  # keeps both ends
        return np.column_stack([np.convolve(column, kernel / kernel.sum(), "valid") for column in padded.T])

    once = blurred(track)
    return once + blurred(track - once)
