"""Small models whose every number is known."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.model import Mixture
from nsss.parameters import RenderSettings
from tests.scenes import random_model, tilted_camera

UNUSUAL_SETTINGS = RenderSettings("student", "t-critical", 0.1, True, 1 / 3, (1.0, 0.5, 0.25))
UTM = np.array([612_345.678, 3_345_678.901, 287.5])


def shapes(count, sh_degree):
    return [(count, 3), (count, 3), (count, 4), (count,), (count,), (count, (sh_degree + 1) ** 2, 3)]


def counting_mixture(sh_degree=1):
    """Four components whose numbers count up in eighths, so that any two swapped columns show."""
    arrays, start = [], -42
    for shape in shapes(4, sh_degree):
        arrays.append(np.arange(start, start + math.prod(shape), dtype=np.float32).reshape(shape) / 8)
        start += math.prod(shape)
    return Mixture(*arrays)


def plain_gaussians(count=60, **options):
    """A model that Gaussian viewers show as it is, in front of `tilted_camera`."""
    return random_model(tilted_camera(), count, opacities=(0.1, 0.95), kernel="gaussian", blur=0.3, **options)


def covariances(model):
    axes = Rotation.from_quat(model.quaternions, scalar_first=True).as_matrix() * model.scales[:, None]
    return axes @ axes.transpose(0, 2, 1)
