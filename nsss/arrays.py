"""Small operations on arrays and lists that many parts need."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np

Items = TypeVar("Items", bound=Sequence[Any] | np.ndarray)


def thinned(items: Items, most: int) -> Items:
    """At most `most` of the items, at even intervals."""
    return cast(Items, items[:: -(-len(items) // most) or 1])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each of length 1, along the last axis. A vector of zeros stays so."""
    return vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors)).clip(1e-30)[..., None]
