"""Check a hand-derived adjoint against central differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nsss.primitives import flatten, shaped_like


def gradcheck(
    function: Callable[..., Any],
    backward: Callable[..., Any],
    arguments: Sequence[Any],
    *,
    step: float = 1e-6,
    tolerance: float = 1e-6,
    seed: int = 0,
) -> float:
    """Check that `backward(*arguments, d_result)` is the gradient of `function(*arguments) · d_result`.

    Arguments and results are numbers, arrays, or nested (named) tuples of those, and are taken in float64.
    `backward` returns a tuple with one gradient per argument, or the gradient alone if there is one
    argument. Bind any argument that has no gradient beforehand. `d_result` is random, and every element of
    every argument is nudged by `step` in turn.

    Returns the worst error, relative to the largest gradient of its argument. Raises AssertionError, naming
    the argument and the element, if that exceeds `tolerance`.
    """
    nest = tuple(arguments)
    inputs = [np.array(leaf, np.float64) for leaf in flatten(nest)]
    point = shaped_like(nest, iter(inputs))
    random = np.random.default_rng(seed)
    result = function(*point)
    weights = [random.standard_normal(np.shape(leaf)) for leaf in flatten(result)]
    claimed = flatten(backward(*point, shaped_like(result, iter(weights))))
    if len(claimed) != len(inputs):
        raise AssertionError(f"the adjoint gives {len(claimed)} gradients for {len(inputs)} inputs")

    def slope(leaf: np.ndarray, index: tuple[int, ...]) -> float:
        middle, sides = leaf[index], []
        for nudge in (step, -step):
            leaf[index] = middle + nudge
            sides.append([np.array(value) for value in flatten(function(*point))])
        leaf[index] = middle
        return sum(np.sum((a - b) * weight) for a, b, weight in zip(*sides, weights, strict=True)) / (
            2 * step
        )

    worst, leaves = 0.0, iter(zip(inputs, claimed, strict=True))
    for position, argument in enumerate(nest):
        pairs = [next(leaves) for _ in flatten(argument)]
        expected = np.array([slope(leaf, index) for leaf, _ in pairs for index in np.ndindex(leaf.shape)])
        found = np.concatenate([np.broadcast_to(gradient, leaf.shape).ravel() for leaf, gradient in pairs])
        errors = np.abs(found - expected) / (np.abs(expected).max() or 1.0)
        element = int(np.argmax(errors))
        if not errors[element] <= tolerance:
            raise AssertionError(
                f"argument {position}, element {element}: the adjoint gives {found[element]:.9g} "
                f"and central differences {expected[element]:.9g}"
            )
        worst = max(worst, float(errors[element]))
    return worst
