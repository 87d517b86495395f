"""Normalised coordinates: SGHMC's constants hold at one scene size, so every scene is brought to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.model import Mixture
from nsss.parameters import Parameters, RenderSettings, on_host

RADIUS = 7.45  # of the paper's scenes: 1.1 × the farthest camera's distance from the cameras' mean
NEAR = 0.2  # the paper's near plane at that size
STRAY = 3.0  # a camera this many times farther out than most does not count towards the radius
FAR_OFF = 100.0  # radii from the origin, beyond which float32 would blur the model
SAMPLED_CAMERAS, SAMPLED_POINTS = 64, 20_000


@dataclass(frozen=True)
class Normalisation:
    """A world point p lies at (p − centre) · scale."""

    centre: tuple[float, float, float]
    scale: float
    near: float  # in normalised units

    def points(self, world: np.ndarray) -> np.ndarray:
        return (world - self.centre) * self.scale

    def camera(self, world: Camera) -> Camera:
        return replace(world, translation=(world.translation + world.rotation @ self.centre) * self.scale)

    def parameters(self, model: Mixture) -> Parameters:
        local = Parameters(**{name: on_host(array) for name, array in model.arrays().items()})
        means = self.points(model.origin + local.means).astype(np.float32)
        return replace(local, means=means, log_scales=local.log_scales + math.log(self.scale))

    def model(self, local: Parameters, settings: RenderSettings) -> Mixture:
        """Back in the capture's coordinates."""
        centre = np.array(self.centre)
        origin = centre if np.linalg.norm(centre) * self.scale > FAR_OFF * RADIUS else np.zeros(3)
        means = local.means / self.scale
        for axis, shift in enumerate(centre - origin):
            means[:, axis] += float(shift)
        world = replace(local, means=means, log_scales=local.log_scales - math.log(self.scale))
        return Mixture(
            **world.arrays(), settings=replace(settings, near=self.near / self.scale), origin=origin
        )


def without_strays(cameras: Sequence[Camera]) -> list[Camera]:
    """At most one in five is a stray: among fewer, two that stand close say nothing against the rest."""
    centres = np.array([camera.centre for camera in cameras])
    distances = np.linalg.norm(centres - np.median(centres, axis=0), axis=1)
    limit = STRAY * np.sort(distances)[-1 - len(cameras) // 5]
    return [camera for camera, distance in zip(cameras, distances, strict=True) if distance <= limit]


def find_normalisation(cameras: Sequence[Camera], points: np.ndarray) -> Normalisation:
    cameras = without_strays(cameras)
    centres = np.array([camera.centre for camera in cameras])
    centre = centres.mean(axis=0)
    radius = 1.1 * np.linalg.norm(centres - centre, axis=1).max()

    sample = np.asarray(thinned(points, SAMPLED_POINTS))
    seen = [camera.pixels_of(sample)[1][camera.sees(sample)] for camera in thinned(cameras, SAMPLED_CAMERAS)]
    seen = [depths for depths in seen if len(depths)]
    if not seen:
        return Normalisation(tuple(centre.tolist()), float(RADIUS / (radius or 1.0)), NEAR)
    # Cameras that barely move say nothing of the scene's size. In a corridor, walls are close for that size.
    scale = RADIUS / max(radius, 0.5 * np.median([np.median(depths) for depths in seen]))
    nearest = np.quantile(
        [np.quantile(depths, 0.01, method="higher") for depths in seen], 0.1, method="higher"
    )
    return Normalisation(tuple(centre.tolist()), float(scale), float(min(NEAR, 0.25 * nearest * scale)))
