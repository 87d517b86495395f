"""Adam, for one parameter."""

from typing import NamedTuple

from nsss.primitives import Real, formula, select, sqrt

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-15
MAX_GRADIENT = 1e18  # its square still fits in float32

# The moments of unseen components would decay into denormals, which some processors take very slowly.
MIN_FIRST, MIN_SECOND = 1e-25, 1e-36


class Averages(NamedTuple):
    """Running means of the gradient and of its square."""

    first: Real
    second: Real


class Debias(NamedTuple):
    """The factors that undo the averages' start at zero."""

    first: Real
    second_root: Real


def debias(step: int) -> Debias:
    """For the `step`-th update, counting from 1."""
    return Debias(1 / (1 - BETA1**step), (1 - BETA2**step) ** -0.5)


@formula
def adam(gradient: Real, averages: Averages, factors: Debias) -> tuple[Real, Averages]:
    """The normalised direction m̂/√v̂, and the new averages. A gradient that is not finite counts as zero."""
    gradient = select(abs(gradient) < MAX_GRADIENT, gradient, 0.0)
    first = BETA1 * averages.first + (1 - BETA1) * gradient
    first = select(abs(first) > MIN_FIRST, first, 0.0)
    second = BETA2 * averages.second + ((1 - BETA2) * gradient * gradient + MIN_SECOND)
    return first * factors.first / (sqrt(second) * factors.second_root + EPSILON), Averages(first, second)
