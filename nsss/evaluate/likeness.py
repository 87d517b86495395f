"""Whether a model shows a capture's scene, and stands in its coordinates."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from nsss.arrays import thinned
from nsss.capture import Capture, View
from nsss.channels import to_8_bit
from nsss.evaluate.scores import scorable
from nsss.evaluate.split import marks_of, views_at
from nsss.model import Mixture
from nsss.rendering import Renderer

CHECKED_PHOTOS, CHECKED_SIZE = 4, 128
# Of a picture's longer side. Anything coarser, such as sky above ground, is common to many scenes.
DETAIL = 0.04
LEAST_LIKENESS = 0.3
ANOTHER_SCENE = (
    "%s does not resemble the photos of %s: it shows another scene, or stands in other coordinates. %s"
)


def shows_scene(model: Mixture, capture: Capture, device: str | None = None) -> bool:
    """By the model's cameras and provenance if they prove it, and otherwise by a few small renders."""
    if known_share(model, capture.views) >= 0.5 and any(views_at(model, capture.views)):
        return True
    return likeness(model, capture.views, device) >= LEAST_LIKENESS


def known_share(model: Mixture, views: Sequence[View]) -> float:
    """The share of the photos whose very bytes the model was trained on."""
    if not (provenance := model.provenance):
        return 0.0
    return fmean(provenance.may_have_trained_on(marks_of(view).content) for view in thinned(views, 32))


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
