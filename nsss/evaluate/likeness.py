"""Whether a model shows a capture's scene, and stands in its coordinates."""

from collections.abc import Sequence

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.capture import Capture, View
from nsss.channels import to_8_bit
from nsss.evaluate.scores import scorable
from nsss.evaluate.split import marks_of
from nsss.model import Mixture
from nsss.paths.framing import poses_of
from nsss.rendering import Renderer

CHECKED_PHOTOS, CHECKED_SIZE = 4, 128
DETAIL = (
    0.04  # of a picture's longer side. Sky above ground, or an object on black, is common to many scenes.
)
LEAST_LIKENESS = 0.3
POSE_TOLERANCE = 1e-4  # a model's file keeps five decimals of a rotation, and six digits of a position


def shows_scene(model: Mixture, capture: Capture, device: str | None = None) -> bool:
    """By the model's cameras and provenance if they prove it, and otherwise by a few small renders."""
    if model.provenance and any(views_at(model, capture.views)):
        contents = [marks_of(view).content for view in thinned(capture.views, 32)]
        if 2 * sum(map(model.provenance.may_have_trained_on, contents)) >= len(contents):
            return True
    return likeness(model, capture.views, device) >= LEAST_LIKENESS


def likeness(model: Mixture, views: Sequence[View], device: str | None = None) -> float:
    """The median correlation between the detail in some renders and in their photos. Near 0 is none."""
    from scipy.ndimage import gaussian_filter  # slow to import, and most models prove their scene

    def detail(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
        grey, width = picture.sum(axis=2, dtype=np.float64) * mask, DETAIL * max(mask.shape)
        fine, coarse = (
            gaussian_filter(grey, sigma)[mask] / gaussian_filter(mask * 1.0, sigma)[mask]
            for sigma in (width / 4, width)
        )
        return np.round(fine - coarse, 3)

    renderer, correlations = Renderer(model, device), []
    for view, photo in scorable([view.shrunk(CHECKED_SIZE) for view in thinned(views, CHECKED_PHOTOS)]):
        ours = detail(to_8_bit(renderer(view.camera)), photo.mask)
        theirs = detail(photo.over(model.settings.background), photo.mask)
        if theirs.std():
            correlations.append(np.corrcoef(ours, theirs)[0, 1] if ours.std() else 0.0)
    return float(np.median(correlations)) if correlations else 0.0


def views_at(model: Mixture, views: Sequence[View]) -> list[set[View]]:
    """For each of the cameras that the model keeps, the views that have its pose."""
    positions, rotations = poses_of([view.camera for view in views])
    reach = np.abs(positions - model.origin).max()

    def at(camera: Camera) -> set[View]:
        near = np.abs(positions - camera.centre).max(axis=1) <= POSE_TOLERANCE * reach / 10
        aligned = np.abs(rotations - camera.rotation).max(axis=(1, 2)) <= POSE_TOLERANCE
        return {views[index] for index in np.flatnonzero(near & aligned).tolist()}

    return [at(camera) for camera in model.cameras]
