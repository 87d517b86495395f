"""The three sets of PLY columns that hold a model, and the conversions to and from each."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from nsss.parameters import MAX_LOG_NU, MAX_NU, MAX_SH_DEGREE, SH_CONSTANT, Components, RenderSettings

Layout: TypeAlias = Literal["nsss", "sss", "3dgs"]
Format: TypeAlias = Literal[Layout, "spz", "splat"]

MEANS = ["x", "y", "z"]
NORMALS = ["nx", "ny", "nz"]  # always zero, but some readers look for them
COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
RGB = ["red", "green", "blue"]  # in place of COLOUR: unsigned integers, or floats from 0 to 1
SCALES = ["scale_0", "scale_1", "scale_2"]
ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
OWN_COLUMNS: dict[Layout, list[str]] = {
    "nsss": ["raw_opacity", "log_nu"],
    "sss": ["degree", "negative"],
    "3dgs": [],
}
SH_DEGREE_BY_REST_COUNT = {3 * ((degree + 1) ** 2 - 1): degree for degree in range(MAX_SH_DEGREE + 1)}

# How a file is drawn when it does not say.
GAUSSIAN_VIEWERS = RenderSettings(kernel="gaussian", cutoff="exact", blur=0.3, compensate=False, near=0.2)
ASSUMED_SETTINGS: dict[Format, RenderSettings] = {
    "nsss": RenderSettings(),
    "sss": RenderSettings(kernel="student", cutoff="exact", blur=0.0, compensate=False, near=0.2),
    "3dgs": GAUSSIAN_VIEWERS,
    "spz": GAUSSIAN_VIEWERS,
    "splat": GAUSSIAN_VIEWERS,
}

# Finite stand-ins for the infinities that converters write: the logit of 0 or 1, and the log of a zero scale.
EXTREME = 40.0
# Farther than this from zero, float32's steps exceed a thousandth of a unit.
FAR_FROM_ZERO = 1e4


def rest_columns(sh_degree: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(3 * ((sh_degree + 1) ** 2 - 1))]


def column_names(layout: Layout, sh_degree: int) -> list[str]:
    shared = [*MEANS, *NORMALS, *COLOUR, *rest_columns(sh_degree), "opacity", *SCALES, *ROTATION]
    return shared + OWN_COLUMNS[layout]


def layout_of(names: Sequence[str]) -> Layout:
    return next((layout for layout, own in OWN_COLUMNS.items() if set(own) & set(names)), "3dgs")


def has_plain_colours(names: Sequence[str]) -> bool:
    return set(RGB) <= set(names) and not set(COLOUR) & set(names)


def is_flagged_antialiased(settings: RenderSettings, format: Format) -> bool:
    """Whether a foreign file says that its blur is compensated. Only Gaussians' files can."""
    return format in ("3dgs", "spz") and settings.kernel == "gaussian" and settings.compensate


def opened_settings(settings: RenderSettings, format: Format) -> RenderSettings:
    """Those that a model opens with, once it is saved in a foreign format."""
    return replace(ASSUMED_SETTINGS[format], compensate=is_flagged_antialiased(settings, format))


def raw_opacities_of(logits: np.ndarray) -> np.ndarray:
    """atanh(sigmoid(x)) = ½ ln(1 + 2eˣ), which stays exact where the sigmoid itself rounds to 1."""
    return 0.5 * np.logaddexp(0, logits.astype(np.float64) + math.log(2))


def logits_of(raw_opacities: np.ndarray) -> np.ndarray:
    """The inverse of `raw_opacities_of`. A Gaussian cannot scoop, so a negative opacity becomes invisible."""
    doubled = 2 * raw_opacities.astype(np.float64).clip(math.exp(-EXTREME), EXTREME)
    return doubled + np.log(-np.expm1(-doubled)) - math.log(2)


def nearest_gaussian(parameters: Components, kernel: str) -> np.ndarray:
    """The raw opacities of the Gaussians, of the same covariance, with the least squared error in the image.

    A heavy tail has a narrower peak, so its Gaussian is fainter: by ∫ G exp(−m/2) dm, close to ν / (ν + ½).
    """
    if kernel == "polynomial":  # it covers (1 − w) 8/3 + w 8/9 with w = 0.8/ν, where a Gaussian covers 2
        return np.arctanh((parameters.opacities * (4 / 3 - 32 / 45 / parameters.nus)).clip(-0.995, 0.995))
    if kernel != "student":
        return parameters.raw_opacities
    nus = parameters.nus.astype(np.float64)
    return np.arctanh(parameters.opacities * nus / (nus + 0.5))


def to_vertices(parameters: Components, layout: Layout, kernel: str) -> np.ndarray:
    """One row of float32 columns per component."""
    count, raw_opacities = len(parameters), parameters.raw_opacities
    if layout == "sss":
        nus = parameters.nus.clip(1, MAX_NU) if kernel == "student" else np.full(count, MAX_NU)
        opacities, own = raw_opacities, [nus, np.ones(count)]
    else:
        opacities = logits_of(nearest_gaussian(parameters, kernel))
        own = [raw_opacities, parameters.log_nus] if layout == "nsss" else []
    colour, rest = parameters.harmonics[:, 0], parameters.harmonics[:, 1:]
    blocks = [
        parameters.means,
        np.zeros((count, 3), np.float32),
        colour,
        *(rest[:, :, channel] for channel in range(3)),
        opacities[:, None],
        parameters.log_scales,
        parameters.quaternions,
        *(column[:, None] for column in own),
    ]
    names = column_names(layout, parameters.sh_degree)
    table = np.concatenate(blocks, axis=1, out=np.empty((count, len(names)), np.float32))
    return table.view([(name, np.float32) for name in names])[:, 0]


def from_vertices(vertices: np.ndarray, layout: Layout, sh_degree: int) -> tuple[Components, np.ndarray]:
    """The components, and the point that their means are measured from."""

    def columns(names: list[str]) -> np.ndarray:
        return structured_to_unstructured(vertices[names])

    harmonics = np.empty((len(vertices), (sh_degree + 1) ** 2, 3), np.float32)
    if has_plain_colours(vertices.dtype.names or ()):
        colours = columns(RGB)
        white = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
        harmonics[:, 0] = (colours / white - 0.5) / SH_CONSTANT
    else:
        harmonics[:, 0] = columns(COLOUR)
    if sh_degree:
        channel_major = columns(rest_columns(sh_degree)).reshape(len(vertices), 3, harmonics.shape[1] - 1)
        harmonics[:, 1:] = channel_major.transpose(0, 2, 1)
    means, log_scales = columns(MEANS), columns(SCALES)
    centre = _centre_if_needed(means)
    if layout == "nsss":
        raw_opacities, log_nus = vertices["raw_opacity"], vertices["log_nu"]
    else:
        raw_opacities, log_nus = _foreign_opacities_and_tails(vertices, layout)
        log_scales = np.where(np.isneginf(log_scales), -EXTREME, log_scales)
    arrays = {
        "means": means - centre if centre.any() else means,
        "log_scales": log_scales,
        "quaternions": columns(ROTATION),
        "raw_opacities": raw_opacities,
        "log_nus": log_nus,
    }
    copies = {name: np.array(array, np.float32, order="C") for name, array in arrays.items()}
    return Components(**copies, harmonics=harmonics), centre


def _foreign_opacities_and_tails(vertices: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    stored = np.nan_to_num(
        vertices["opacity"].astype(np.float64), nan=np.nan, posinf=EXTREME, neginf=-EXTREME
    )
    if layout == "3dgs":
        return raw_opacities_of(stored), np.full(len(vertices), MAX_LOG_NU)
    # The authors' renderer draws with tanh(opacity) × negative, though their trainer leaves the factor at 1.
    factor = vertices["negative"]
    scaled = np.arctanh((np.tanh(stored) * factor).clip(-1, 1)).clip(-EXTREME, EXTREME)
    return np.where(abs(factor) == 1, stored * factor, scaled), np.log(vertices["degree"].clip(1, MAX_NU))


def _centre_if_needed(means: np.ndarray) -> np.ndarray:
    """Zero, unless the positions are float64 and so large that float32 would round them visibly."""
    if means.dtype == np.float64 and len(finite := means[np.isfinite(means).all(axis=1)]):
        centre = np.quantile(finite, 0.5, axis=0, method="lower").round()
        if abs(centre).max() > FAR_FROM_ZERO:
            return centre
    return np.zeros(3)
