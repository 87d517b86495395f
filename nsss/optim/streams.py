"""Random numbers that depend only on the seed, their purpose and the step: checkpoints hold no state."""

from enum import IntEnum
from types import ModuleType

import numpy as np

from nsss.optim.philox import philox, uniform
from nsss.parameters import Array


class Purpose(IntEnum):
    START = 0
    VIEW_ORDER = 1
    BACKGROUND = 2


def random_for(seed: int, purpose: Purpose, occasion: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, occasion])


class Uniforms:
    """Draws in (0, 1) that are made where they are used, and are the same on the host and on a GPU."""

    def __init__(self, xp: ModuleType, seed: int, step: int) -> None:
        self._xp, self._seed, self._step, self._draws = xp, seed, step, 0

    def __call__(self, count: int) -> Array:
        self._draws += 1  # SGHMC's noise has 0 there
        index = self._xp.arange(-(-count // 4), dtype="uint32")
        counter = index, *(self._xp.full(1, word, "uint32") for word in (self._step, self._draws, 0))
        return uniform(self._xp.concatenate(philox(counter, (self._seed, 0)))[:count])
