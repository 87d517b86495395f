"""What a model is made of: its components' arrays, and the settings that say how to draw them."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from nsss.errors import NsssError
from nsss.kernel_names import KERNEL_NAMES

Array: TypeAlias = Any  # NumPy on the CPU, CuPy on the GPU
Colour: TypeAlias = tuple[float, float, float]
Cutoff: TypeAlias = Literal["exact", "t-critical"]

MAX_NU = 10_000.0
MAX_LOG_NU = math.log(MAX_NU)
MAX_SH_DEGREE = 3
SH_CONSTANT = 0.5 / math.sqrt(math.pi)  # the harmonic of degree 0


def on_host(array: Array) -> np.ndarray:
    """The array itself if it is NumPy's, or a copy from the GPU."""
    return array if isinstance(array, np.ndarray) else array.get()


@dataclass(eq=False)
class Parameters:
    """One float32 row per component. A gradient has the same shape, and so the same type."""

    means: Array  # (n, 3)
    log_scales: Array  # (n, 3)
    quaternions: Array  # (n, 4): w, x, y, z; normalised on use
    raw_opacities: Array  # (n,): the opacity is its tanh
    log_nus: Array  # (n,): clamped to [0, MAX_LOG_NU] on use
    harmonics: Array  # (n, (degree + 1)², 3)

    def __post_init__(self) -> None:
        count, terms = self.means.shape[0], self.harmonics.shape[1:2]
        terms = terms if terms in ((1,), (4,), (9,)) else (16,)
        rows = (3,), (3,), (4,), (), (), (*terms, 3)
        for (name, array), row in zip(self.arrays().items(), rows, strict=True):
            if array.shape != (count, *row):
                raise ValueError(f"{name} has the shape {array.shape}, where {(count, *row)} is expected")

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.harmonics.shape[1]) - 1

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(Parameters)}


@dataclass(eq=False)
class Components(Parameters):
    """A model's parameters. Unlike a gradient's, they stand for scales, opacities and ν."""

    @property
    def scales(self) -> Array:
        return np.exp(self.log_scales)

    @property
    def opacities(self) -> Array:
        """In (−1, 1). Positive components splat colour and negative ones scoop it away."""
        return np.tanh(self.raw_opacities)

    @property
    def nus(self) -> Array:
        """Degrees of freedom: 1 is Cauchy, large is Gaussian."""
        return np.exp(self.log_nus.clip(0, MAX_LOG_NU))


@dataclass(frozen=True)
class RenderSettings:
    """Everything besides the components that changes a picture. Model files carry these."""

    kernel: str = "student"  # a `Family`'s name; "gaussian" ignores ν
    cutoff: Cutoff = "exact"
    blur: float = 0.0  # px², added to the diagonal of each 2D covariance
    compensate: bool = False  # dim a blurred component, so that it covers as much as before
    near: float = 0.2  # in the model's units
    background: Colour = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        self._require("kernel", self.kernel in KERNEL_NAMES, _either(KERNEL_NAMES))
        self._require("cutoff", self.cutoff in get_args(Cutoff), _either(get_args(Cutoff)))
        self._require("compensate", isinstance(self.compensate, bool | np.bool_), "True or False")
        for name, value in (("blur", self.blur), ("near", self.near)):
            self._require(name, _is_finite(value) and value >= 0, "a finite number, 0 or more")
        channels = list(self.background) if np.iterable(self.background) else []
        self._require("background", len(channels) == 3 and all(map(_is_finite, channels)), "three numbers")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise NsssError(f"The render setting {name} is {getattr(self, name)!r}. Give {expected}.")


def _either(choices: Iterable[str]) -> str:
    return " or ".join(map(repr, choices))


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
