"""The browser's coordinates: z up, the subject at the origin, and always the same size.

The browser works in float32 and moves at fixed speeds, so it never sees the capture's own coordinates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.arrays import unit
from nsss.camera import Camera
from nsss.capture import Capture, View
from nsss.evaluate.split import SplitCapture
from nsss.model import Mixture
from nsss.paths.framing import ELEVATION, Framing, framing_of_cameras, front_camera, look_at, posed

RADIUS = 4.0  # the framing's, in the browser: the keys move two units a second
LENS = Camera(4, 3, 3.0, 3.0, 2.0, 1.5)  # for a model without cameras
MAX_SIDE = 16_384  # of a browser's canvas
MAX_NEAR, USUAL_NEAR = 0.25, 0.03  # in radii


class Pose(NamedTuple):
    """Where the browser's camera is told to go. It stays level by itself."""

    position: np.ndarray
    target: np.ndarray  # what it looks at, and orbits
    fov: float  # vertical, in radians


class Eye(NamedTuple):
    """The browser's camera, as it reports itself."""

    position: tuple[float, ...]
    wxyz: tuple[float, ...]
    fov: float
    width: int
    height: int

    @property
    def is_sound(self) -> bool:
        finite = np.isfinite([*self.position, *self.wxyz]).all() and any(self.wxyz)
        return bool(
            finite and 0 < self.fov < math.pi and 0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE
        )


def beside(up: np.ndarray) -> np.ndarray:
    """The direction from which to look at a subject: a little above, and where a PLY file has its front."""
    front = np.array([0, 0, -1] if abs(up[2]) < 0.7 else [0, -1, 0])
    return unit(unit(front - up * (front @ up)) + ELEVATION * up)


@dataclass(frozen=True, eq=False)
class BrowserWorld:
    framing: Framing
    home: Camera  # where the viewer opens
    views: Sequence[View] = ()
    held_out: frozenset[View] = frozenset()
    split_assumed: bool = False

    @classmethod
    def of_capture(cls, capture: Capture) -> "BrowserWorld":
        cameras = [view.camera for view in capture.train or capture.views]
        framing = framing_of_cameras(cameras, capture.points)
        assumed = isinstance(capture, SplitCapture) and capture.assumed
        return cls(framing, front_camera(cameras, framing), capture.views, frozenset(capture.test), assumed)

    @classmethod
    def of_model(cls, model: Mixture) -> "BrowserWorld":
        framing = model.framing()
        if model.cameras:
            return cls(framing, front_camera(model.cameras, framing))
        position = framing.centre + framing.radius * beside(framing.up)
        return cls(framing, look_at(LENS, position, framing.centre, framing.up))

    def fitted(self, model: Mixture) -> Mixture:
        """Other programs' files name no near plane, and the usual one would hide a tiny scene."""
        if model.settings.near <= MAX_NEAR * self.framing.radius:
            return model
        return replace(model, settings=replace(model.settings, near=USUAL_NEAR * self.framing.radius))

    def pose_of(self, camera: Camera, aspect: float = math.inf) -> Pose:
        """The pose from which the camera's whole picture fits a window of this width over height."""
        level = self.framing.level
        position = level @ (camera.centre - self.framing.centre) * (RADIUS / self.framing.radius)
        forward = level @ camera.rotation[2]
        ahead = -position @ forward
        half_height = max(camera.height / camera.fy, camera.width / camera.fx / aspect) / 2
        distance = ahead if ahead > RADIUS / 4 else RADIUS
        return Pose(position, position + distance * forward, 2 * math.atan(half_height))

    def camera_of(self, eye: Eye) -> Camera:
        """In the capture's coordinates, with a pixel for each of the window's."""
        level, focal = self.framing.level, eye.height / 2 / math.tan(eye.fov / 2)
        rotation = Rotation.from_quat(eye.wxyz, scalar_first=True).as_matrix().T @ level
        position = self.framing.centre + np.array(eye.position) @ level * (self.framing.radius / RADIUS)
        lens = Camera(eye.width, eye.height, focal, focal, eye.width / 2, eye.height / 2)
        return posed(lens, rotation, position)
