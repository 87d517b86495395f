"""Cameras for a model whose capture is unknown, placed as its photos are likely to have been taken."""

import math

import numpy as np
from scipy.spatial import KDTree

from nsss.arrays import unit
from nsss.camera import Camera
from nsss.export.placing import harmonics_at
from nsss.model import Mixture
from nsss.paths.framing import look_at

PIXELS_PER_COMPONENT, MIN_SIDE, MAX_SIDE = 4, 64, 1024
SAMPLED_COMPONENTS, NEIGHBOURS, DIRECTIONS = 20_000, 200, 300
USUAL_LENGTH = 2.2  # px: the median σ of a trained component's longest axis, in its photos
SHARPNESS = 6  # of the preference for likely directions


def likely_cameras(model: Mixture, count: int, seed: int) -> list[Camera]:
    """Each looks at a random component, from so far off that those around it have their usual size."""
    random = np.random.default_rng(seed)
    side = round(min(max(math.sqrt(PIXELS_PER_COMPONENT * len(model)), MIN_SIDE), MAX_SIDE))
    lens = Camera(side, side, side, side, side / 2, side / 2)
    sample = model.subset(random.permutation(len(model))[:SAMPLED_COMPONENTS])
    weights = np.abs(sample.opacities, dtype=np.float64) + 1e-9
    anchors = sample.means[random.choice(len(sample), count, p=weights / weights.sum())]
    _, groups = KDTree(sample.means).query(anchors, range(1, min(NEIGHBOURS, len(sample)) + 1))
    log_lengths, cameras = sample.log_scales.max(axis=1).clip(-60, 60), []
    for target, group in zip(model.origin + anchors, groups, strict=True):
        distance = lens.fx * math.exp(np.median(log_lengths[group])) / USUAL_LENGTH
        position = target - distance * _likely_direction(sample.harmonics[group], random)
        cameras.append(look_at(lens, position, target, up=random.normal(size=3)))
    return cameras


def _likely_direction(harmonics: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A line of sight to some components.

    Each step of training adds to a component's colour a lobe around that photo's line of sight. So its
    view-dependent part is strongest, on average, along the directions from which it was photographed.
    """
    directions = unit(random.normal(size=(DIRECTIONS, 3)))
    higher = unit(harmonics[:, 1:].sum(axis=2, dtype=np.float64))
    values = harmonics_at(directions)[:, 1 : harmonics.shape[1]]
    strengths = ((values @ (higher.T @ higher)) * values).sum(axis=1) + 1e-9
    weights = (strengths / strengths.max()) ** SHARPNESS
    return random.choice(directions, p=weights / weights.sum())
