"""The method as a textbook states it: float64, every component at every pixel, and no formula from nsss."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special, stats
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.model import Mixture
from nsss.photo import EMPTY, IGNORED, Photo

FAINTEST = 1 / 255
STRONGEST = 0.99
OPAQUE = 1e-4
MARGIN = 0.15


@dataclass(frozen=True)
class Choices:
    """What makes a picture discontinuous. Finite differences hold these fixed."""

    order: np.ndarray  # (k,): the components beyond the near plane, front to back
    counts: np.ndarray  # (k, height, width): inside the cut-off, at a pixel that is still open


@dataclass(frozen=True)
class Drawing:
    image: np.ndarray  # (height, width, 3)
    choices: Choices
    alphas: np.ndarray  # (k, height, width)
    transmittances: np.ndarray  # (k + 1, height, width): in front of each component, then behind all
    depths: np.ndarray  # (k,)

    @property
    def alpha(self) -> np.ndarray:
        return 1 - self.transmittances[-1]

    @property
    def depth(self) -> np.ndarray:
        sums = np.tensordot(self.depths, self.alphas * self.transmittances[:-1], 1)
        return np.divide(sums, self.alpha, out=np.zeros_like(sums), where=np.abs(self.alpha) >= 1e-3)


def harmonics(directions: np.ndarray, degree: int) -> np.ndarray:
    """The real spherical harmonics, with the Condon–Shortley sign as in 3DGS: (n, (degree + 1)²)."""
    x, y, z = directions.T
    polar, azimuth = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    columns = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            value = special.sph_harm_y(band, abs(order), polar, azimuth)
            columns.append((value.imag if order < 0 else value.real) * (np.sqrt(2) if order else 1))
    return np.stack(columns, axis=1)


def covariances(log_scales: np.ndarray, quaternions: np.ndarray) -> np.ndarray:
    """Σ = R diag(s²) Rᵀ: (n, 3, 3)."""
    rotations = Rotation.from_quat(quaternions[:, [1, 2, 3, 0]]).as_matrix()
    return rotations * np.exp(2 * log_scales)[:, None, :] @ rotations.mT


def jacobians(local: np.ndarray, camera: Camera) -> np.ndarray:
    """The (n, 2, 3) derivative of a pixel by a point in the camera's frame, clamped to the MARGIN."""
    size, focal = np.array([camera.width, camera.height]), np.array([camera.fx, camera.fy])
    principal, depths = np.array([camera.cx, camera.cy]), local[:, 2:]
    lowest, highest = (-MARGIN * size - principal) / focal, ((1 + MARGIN) * size - principal) / focal
    result = np.zeros((len(local), 2, 3))
    result[:, [0, 1], [0, 1]] = focal / depths
    result[:, :, 2] = -focal * np.clip(local[:, :2] / depths, lowest, highest) / depths
    return result


def exact_cut(opacities: np.ndarray, nus: np.ndarray) -> np.ndarray:
    """The squared distance at which |α| falls to 1/255, or NaN where it is never that high."""
    tail = FAINTEST / np.maximum(np.abs(opacities), 1e-300)
    if np.isinf(nus).all():
        return stats.chi2.isf(tail, 2)
    return 2 * nus / (nus + 2) * stats.f.isf(tail, 2, nus + 2)


def critical_value(nus: np.ndarray) -> np.ndarray:
    """Where the paper truncates, in standard deviations."""
    return np.maximum(stats.t.ppf(0.995, nus), 3)


def falloff(distances: np.ndarray, nus: np.ndarray) -> np.ndarray:
    if np.isinf(nus).all():
        return np.exp(-distances / 2)
    # This is (1 + m/ν)^(−(ν+2)/2), without the rounding of 1 + m/ν that finite differences would amplify.
    return np.exp(-(nus + 2) / 2 * np.log1p(distances / nus))


def polynomial(distances: np.ndarray, nus: np.ndarray) -> np.ndarray:
    inside = np.maximum(1 - distances / 8, 0)
    return (1 - 0.8 / nus) * inside**2 + 0.8 / nus * inside**8


def transmittances(alphas: np.ndarray) -> np.ndarray:
    return np.cumprod(np.concatenate([np.ones((1, *alphas.shape[1:])), 1 - alphas]), axis=0)


def draw(model: Mixture, camera: Camera, choices: Choices | None = None) -> Drawing:
    """Render a model, with the given choices or else with its own."""
    settings = model.settings
    offsets = model.origin - camera.centre + model.means.astype(np.float64)
    local = offsets @ camera.rotation.T
    if choices is None:
        order = np.argsort(local[:, 2], kind="stable")
        order = order[local[order, 2] >= settings.near]
    else:
        order = choices.order
    offsets, local = offsets[order], local[order]
    rows = {name: array[order].astype(np.float64) for name, array in model.arrays().items()}

    to_screen = jacobians(local, camera) @ camera.rotation
    sharp = to_screen @ covariances(rows["log_scales"], rows["quaternions"]) @ to_screen.mT
    blurred = sharp + settings.blur * np.eye(2)
    opacities = np.tanh(rows["raw_opacities"])
    if settings.compensate:
        opacities = opacities * np.sqrt(np.linalg.det(sharp) / np.linalg.det(blurred))
    nus = np.exp(rows["log_nus"]).clip(1, 10_000)
    if settings.kernel == "gaussian":
        nus = np.full_like(nus, np.inf)
    basis = harmonics(offsets, model.sh_degree)
    colours = np.maximum(0, 0.5 + np.einsum("nk,nkc->nc", basis, rows["harmonics"]))
    gain, vignette = model.exposures.of(camera)
    sines = np.hypot(*local[:, :2].T) / np.linalg.norm(local, axis=1)
    colours = colours * gain * np.exp(vignette * (0.15 - sines**2))[:, None]

    centres = local[:, :2] / local[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    dx = np.arange(camera.width) + 0.5 - centres[:, 0, None, None]
    dy = np.arange(camera.height)[:, None] + 0.5 - centres[:, 1, None, None]
    (a, b), (c, d) = np.linalg.inv(blurred).transpose(1, 2, 0)[..., None, None]
    distances = a * dx * dx + (b + c) * dx * dy + d * dy * dy
    shape = polynomial if settings.kernel == "polynomial" else falloff
    alphas = (opacities[:, None, None] * shape(distances, nus[:, None, None])).clip(-STRONGEST, STRONGEST)

    if choices is None:
        cuts = np.full(len(nus), np.inf) if shape is polynomial else exact_cut(opacities, nus)
        if settings.cutoff == "t-critical":
            cuts = np.minimum(cuts, critical_value(nus) ** 2)
        inside = (distances <= cuts[:, None, None]) & (
            (np.abs(alphas) >= FAINTEST) | (shape is not polynomial)
        )
        still_open = np.logical_and.accumulate(transmittances(alphas * inside)[:-1] >= OPAQUE)
        choices = Choices(order, inside & still_open)
    alphas = alphas * choices.counts
    light = transmittances(alphas)
    image = np.tensordot(alphas * light[:-1], colours, (0, 0)) + light[-1, :, :, None] * settings.background
    return Drawing(image, choices, alphas, light, local[:, 2])


def render(model: Mixture, camera: Camera) -> np.ndarray:
    return draw(model, camera).image


def ssim_map(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    def mean(picture: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(picture, 1.5, mode="constant", radius=5, axes=(0, 1))

    mean_1, mean_2 = mean(first), mean(second)
    variances = mean(first * first) - mean_1**2 + mean(second * second) - mean_2**2
    covariance = mean(first * second) - mean_1 * mean_2
    luminance = (2 * mean_1 * mean_2 + 0.01**2) / (mean_1**2 + mean_2**2 + 0.01**2)
    return luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def target(photo: Photo, background: tuple) -> np.ndarray:
    code = photo.texels[..., 3:]
    alpha = np.where(code == EMPTY, 0, code) / 255
    return np.where(code != IGNORED, photo.texels[..., :3] / 255 + (1 - alpha) * background, 0)


def trust(image: np.ndarray, photo: Photo, background: tuple, doubt: float) -> np.ndarray:
    """Each pixel's weight: from the mean error of its block of 16 × 16."""
    errors, weights = (image - target(photo, background)) * photo.mask[..., None], np.empty(photo.mask.shape)
    for top in range(0, len(image), 16):
        for left in range(0, image.shape[1], 16):
            block = np.s_[top : top + 16, left : left + 16]
            weights[block] = 1 / (1 + (doubt * np.abs(errors[block].sum(axis=(0, 1)) / 256).mean()) ** 4)
    return weights


def loss(
    image: np.ndarray, photo: Photo, background: tuple, ssim_weight: float = 0.2, squared_weight: float = 0.0
) -> float:
    """L1, SSIM and the squared error. A masked pixel is zero in both pictures, and left out of the mean."""
    counted, picture = photo.mask[..., None], target(photo, background)
    image = np.where(counted, image.astype(np.float64), 0)
    errors = (1 - ssim_weight) * np.abs(image - picture) + ssim_weight * (1 - ssim_map(image, picture))
    errors += squared_weight * (image - picture) ** 2
    return float(errors[counted[..., 0]].mean())
