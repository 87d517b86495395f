"""What the rasteriser, its adjoint and relocation ask of a splat's shape."""

import hashlib
import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nsss.kernel_names import KERNEL_NAMES
from nsss.primitives import Real
from nsss.primitives.formula import traced_code

MIN_ALPHA = 1 / 255
BUILT_IN = tuple(KERNEL_NAMES)

_FAMILIES: dict[str, "Family"] = {}


class Family(ABC):
    """A splat's alpha is its opacity times G(m, τ), at the squared Mahalanobis distance m.

    τ = 1/ν is a number from 0.0001 to 1 that each component learns, and that a family may read as it likes.
    `class Beta(Family, name="beta")` makes `kernel="beta"` work on both back ends. All methods but
    `line_integral` are formulas: they compute with operators and `nsss.primitives`, and use no `if`.
    """

    name: str
    learns_tail = True  # without it, τ is 0

    def __init_subclass__(cls, *, name: str) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise ValueError(f"a family's name may hold only small letters, digits and _, unlike {name!r}")
        if name in BUILT_IN and name in _FAMILIES:
            raise ValueError(f"{name!r} is the name of one of nsss's own families")
        if missing := [
            each for each in Family.__abstractmethods__ if getattr(cls, each) is getattr(Family, each)
        ]:
            raise TypeError(f"the family {name} lacks {', '.join(sorted(missing))}")
        cls.name, _FAMILIES[name] = name, cls()
        KERNEL_NAMES.extend({name} - set(KERNEL_NAMES))

    @abstractmethod
    def falloff(self, m: Real, tau: Real) -> Real:
        """G, which is 1 at m = 0. It is never asked for beyond the cut."""

    @abstractmethod
    def slopes(self, m: Real, tau: Real) -> tuple[Real, Real]:
        """−∂ ln G/∂m in units of `slope_unit`, and −∂ ln G/∂τ."""

    def slope_unit(self, tau: Real) -> Real:
        """A factor that all of a splat's pixels share, which is then applied only once."""
        return 1.0

    def falloff_and_gradient(self, m: Real, tau: Real) -> tuple[Real, Real, Real]:
        """G, and G times each slope. Override this where the three can share work."""
        falloff, (along_m, along_tau) = self.falloff(m, tau), self.slopes(m, tau)
        return falloff, falloff * along_m, falloff * along_tau

    @abstractmethod
    def cut(self, peak: Real, tau: Real) -> Real:
        """The m at which G falls to 1/`peak`, and below 0 if `peak` is below 1. It is from ½ to 255."""

    @abstractmethod
    def line_integral(self, power: int, tau: np.ndarray) -> np.ndarray | float:
        """Of the 3D kernel's `power`, along a line through its centre, up to a factor that τ alone sets."""

    def digest(self) -> str:
        """Of the code that it compiles to now, so that an edited family is never served an old kernel."""
        if self.name in BUILT_IN:  # the cache's folder is named after their files
            return ""

        def formulas(x: Real, tau: Real) -> tuple[Real, ...]:
            return (
                self.falloff(x, tau),
                *self.falloff_and_gradient(x, tau),
                self.slope_unit(tau),
                self.cut(x, tau),
            )

        return hashlib.sha256(f"{self.learns_tail}{traced_code(formulas, 2)}".encode()).hexdigest()[:8]

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, which gives Numba's cache the same key in every process."""
        return family_named, (self.name,)


def family_named(name: str) -> Family:
    return _FAMILIES[name]
