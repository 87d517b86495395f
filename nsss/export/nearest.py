"""The positive Gaussians that look most like a model in a viewer: where the fit starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.families import MIN_ALPHA, family_named
from nsss.model import Mixture
from nsss.parameters import MAX_LOG_NU, RenderSettings

SAMPLED_CAMERAS = 24
MIN_VARIANCE_KEPT = 0.25  # an axis that is thinner than the viewers' blur must still show from nearby
MAX_OPACITY = 0.995


def nearest_gaussians(
    model: Mixture, cameras: Sequence[Camera], rules: RenderSettings, signed: bool = False
) -> Mixture:
    """Give each splat the width and the coverage under `rules` that it had. Scoops stay only if `signed`.

    Each first becomes the Gaussian that fits its kernel best. Then only the blurs differ, and how much that
    matters depends on the size of a pixel where the component is.
    """
    model = model if signed else model.subset(model.raw_opacities > 0)
    peaks, widths = _best_gaussians(model)
    pixel = _pixel_sizes(model, cameras)[:, None] ** 2
    variances = np.exp(2 * model.log_scales.astype(np.float64).clip(-60, 60)) * widths[:, None]
    blurred = variances + model.settings.blur * pixel
    sharp = np.maximum(blurred - rules.blur * pixel, MIN_VARIANCE_KEPT * variances)
    coverage = model.opacities * peaks * _area(variances if model.settings.compensate else blurred)
    opacities = coverage / _area(sharp + rules.blur * pixel)
    return replace(
        model,
        log_scales=(np.log(sharp) / 2).astype(np.float32),
        raw_opacities=np.arctanh(opacities.clip(-MAX_OPACITY, MAX_OPACITY)).astype(np.float32),
        log_nus=np.full(len(model), MAX_LOG_NU, np.float32),
        settings=rules,
    )


def _best_gaussians(model: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Factors on each opacity and variance that keep its coverage, and come closest to its shape."""
    family, log_nus = family_named(model.settings.kernel), np.linspace(0, MAX_LOG_NU, 40)
    taus, widths = np.exp(-log_nus)[:, None] * family.learns_tail, np.geomspace(0.25, 4, 81)[:, None, None]
    ends = family.cut(np.full_like(taus, 1 / MIN_ALPHA), taus)
    m = ends * (np.arange(200) + 0.5) / 200  # in 2D, equal steps of m are rings of equal area
    shapes, gaussians = family.falloff(m, taus), np.exp(-m / (2 * widths))
    peaks = shapes.sum(axis=1) / gaussians.sum(axis=2)
    best = np.square(peaks[..., None] * gaussians - shapes).sum(axis=2).argmin(axis=0)
    found = peaks[best, np.arange(len(taus))], widths.ravel()[best]
    return np.interp(model.log_nus, log_nus, found[0]), np.interp(model.log_nus, log_nus, found[1])


def _area(variances: np.ndarray) -> np.ndarray:
    """In proportion to the RMS area of an ellipsoid's outline, over all directions."""
    x, y, z = variances.T
    return np.sqrt(x * y + y * z + z * x)


def _pixel_sizes(model: Mixture, cameras: Sequence[Camera]) -> np.ndarray:
    """For each component, the harmonic mean over the cameras that face it, or 0 if none does."""
    points = model.origin + model.means
    densities, counts = np.zeros((2, len(model)))
    for camera in thinned(cameras, SAMPLED_CAMERAS):
        pixels, depths = camera.pixels_of(points)
        seen = camera.holds(pixels, depths) & (depths > model.settings.near)
        densities += np.divide(camera.fx, depths, out=np.zeros(len(model)), where=seen)
        counts += seen
    return counts / (densities + 1e-300)
