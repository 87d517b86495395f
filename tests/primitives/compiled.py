"""Run a formula inside a CPU kernel."""

import numba
import numpy as np
import pytest

from nsss.primitives import LANES, flatten, formula

each_width = pytest.mark.parametrize("width", [1, LANES], ids=["scalar", "lanes"])


def in_kernel(function, *columns, width=LANES, takes=np.float32, gives=np.float32):
    """`function` of each row of the columns, `width` rows at a time. The result has a row per output."""
    count, arity = len(columns[0]), len(columns)
    inputs = np.pad(np.array(columns, takes), [(0, 0), (0, -count % width)], mode="edge")
    with np.errstate(all="ignore"):
        outputs = np.zeros((len(flatten(function(*inputs[:, :1]))), inputs.shape[1]), gives)

    @formula
    def evaluate(source, target, index, stride):
        read = source.lanes if width > 1 else source.__getitem__
        for row, result in enumerate(flatten(function(*(read(k * stride + index) for k in range(arity))))):
            target[row * stride + index] = result

    @numba.njit
    def run(source, target):
        for index in range(0, source.shape[1], width):
            evaluate(source, target, index, source.shape[1])

    run(inputs, outputs)
    return outputs[:, :count]


def worst_ratio_error(found, expected):
    return np.abs(found / expected - 1).max()
