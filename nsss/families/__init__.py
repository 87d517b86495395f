"""Kernel families: the shapes that a splat may have. Each is one small module."""

from nsss.families import gaussian, polynomial, student  # noqa: F401 (defining a family registers it)
from nsss.families.family import MIN_ALPHA, Family, family_named

__all__ = ["MIN_ALPHA", "Family", "family_named"]
