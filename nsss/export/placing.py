"""Moving a model rigidly, with its orientations and its view-dependent colour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.arrays import unit
from nsss.autodiff.harmonics import basis
from nsss.camera import Camera
from nsss.model import Mixture
from nsss.paths.framing import PLY_UP, Framing, front_camera
from nsss.primitives import Vec3


def harmonics_at(directions: np.ndarray) -> np.ndarray:
    """The (n, 16) values of the harmonics along (n, 3) unit vectors."""
    return np.column_stack(np.broadcast_arrays(*basis(Vec3(*directions.T))))


@dataclass(frozen=True, eq=False)
class RigidMotion:
    """A world point p moves to rotation @ (p − centre)."""

    rotation: np.ndarray
    centre: np.ndarray

    @classmethod
    def upright(cls, framing: Framing, cameras: Sequence[Camera] = ()) -> "RigidMotion":
        """Up goes along −y, as in a PLY file. The photographed side, if known, faces −z, where viewers start.

        The .spz writer turns those to +y and +z.
        """
        if cameras:
            forward = front_camera(cameras, framing).rotation[2]
            rotation = Rotation.align_vectors([PLY_UP, (0, 0, 1)], [framing.up, forward], [np.inf, 1])[0]
        else:
            rotation = Rotation.align_vectors([PLY_UP], [framing.up])[0]
        return cls(rotation.as_matrix(), framing.centre)

    def camera(self, camera: Camera) -> Camera:
        translation = camera.translation + camera.rotation @ self.centre
        return replace(camera, rotation=camera.rotation @ self.rotation.T, translation=translation)

    def model(self, model: Mixture) -> Mixture:
        means = (model.means + (model.origin - self.centre)) @ self.rotation.T
        w, x, y, z = Rotation.from_matrix(self.rotation).as_quat(scalar_first=True)
        product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]], np.float32)
        quaternions = np.where(model.quaternions.any(axis=1, keepdims=True), model.quaternions, [1, 0, 0, 0])
        return replace(
            model,
            means=means.astype(np.float32),
            quaternions=quaternions.astype(np.float32) @ product.T,
            harmonics=self._mixing(model.harmonics.shape[1]) @ model.harmonics,
            origin=np.zeros(3),
            up=None if model.up is None else self.rotation @ model.up,
            cameras=[self.camera(camera) for camera in model.cameras],
        )

    def _mixing(self, terms: int) -> np.ndarray:
        """A rotated harmonic is a sum of harmonics of its own degree, so a few directions fix it exactly."""
        directions = unit(np.random.default_rng(0).normal(size=(64, 3)))
        rotated, before = (
            harmonics_at(each)[:, :terms] for each in (directions @ self.rotation.T, directions)
        )
        return np.linalg.lstsq(rotated, before)[0].astype(np.float32)
