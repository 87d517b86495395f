"""Captures of known shape. Each is built z-up around the origin, then moved into an arbitrary world."""

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.paths.framing import look_at, posed, poses_of

LENS = Camera(80, 60, 70.0, 70.0, 40.0, 30.0)
Z, NOWHERE = np.array([0.0, 0.0, 1.0]), np.empty((0, 3))
TURN = Rotation.from_rotvec([0.9, -2.0, 0.4]).as_matrix()
SHIFT = np.array([500_000.0, 4_000_000.0, 30.0])
UP = TURN @ Z


def on_sphere(azimuths, elevations, radius=4.0):
    a, e = np.radians(np.broadcast_arrays(azimuths, elevations))
    return radius * np.column_stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)])


def aimed(positions, targets=(0, 0, 0), up=Z):
    targets = np.broadcast_to(targets, positions.shape)
    return [look_at(LENS, at, target, up) for at, target in zip(positions, targets, strict=True)]


def ring(count=36, elevation=30, start=0, end=360):
    return aimed(on_sphere(np.linspace(start, end, count, endpoint=False), elevation))


def hemisphere(count=100):
    random = np.random.default_rng(0)
    return aimed(on_sphere(random.uniform(0, 360, count), np.degrees(np.arcsin(random.random(count)))))


def survey(*, turning=True):
    """Six lanes, 4 above the ground."""
    lanes = [(x, 1 - 2 * (index % 2)) for index, x in enumerate(np.linspace(-3, 3, 6))]
    spots = [(np.array([x, way * y, 4]), way) for x, way in lanes for y in np.linspace(-5, 5, 15)]
    return [look_at(LENS, at, at - Z, np.array([0, way if turning else 1, 0])) for at, way in spots]


def facing_wall():
    """A hand's reach of parallel views, 4 from the wall at y = 0."""
    positions = np.array([(x, -4, z) for z in np.linspace(-0.3, 0.3, 4) for x in np.linspace(-0.5, 0.5, 5)])
    return aimed(positions, positions + np.array([0, 1, 0]))


def looking_out():
    positions = on_sphere(np.arange(0, 360, 15), 0, 0.5)
    return aimed(positions, 2 * positions)


def ground(count=3000, size=6.0):
    return np.random.default_rng(1).uniform(-size, size, (count, 3)) * [1, 1, 0]


def wall():
    return ground()[:, [0, 2, 1]]


def ball(centre=(0, 0, 0), radius=0.5, count=1000):
    points = np.random.default_rng(2).normal(size=(count, 3))
    return centre + radius * points / np.linalg.norm(points, axis=1, keepdims=True)


def shaken(cameras, size=0.03):
    random = np.random.default_rng(3)
    turns = Rotation.from_rotvec(random.normal(0, size, (len(cameras), 3))).as_matrix()
    return [
        posed(camera, turn @ camera.rotation, camera.centre + random.normal(0, 4 * size, 3))
        for camera, turn in zip(cameras, turns, strict=True)
    ]


def on_their_side(cameras, way=1):
    quarter = Rotation.from_rotvec(way * Z * np.pi / 2).as_matrix()
    return [posed(camera, quarter @ camera.rotation, camera.centre) for camera in cameras]


def in_world(cameras, points=NOWHERE):
    moved = [posed(camera, camera.rotation @ TURN.T, TURN @ camera.centre + SHIFT) for camera in cameras]
    return moved, points @ TURN.T + SHIFT


def back_home(cameras):
    """The positions and rotations of cameras in the world, in the frame that the rig was built in."""
    positions, rotations = poses_of(cameras)
    return (positions - SHIFT) @ TURN, rotations @ TURN


def degrees_between(a, b):
    cosines = (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))
