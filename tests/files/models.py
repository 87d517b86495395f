"""Small models whose every number is known."""

import math

import numpy as np

from nsss.model import Mixture
from nsss.parameters import RenderSettings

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
