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


class Factors(NamedTuple):
    """The weights of one update."""

    kept: Averages  # of the old averages
    added: Averages  # of the gradient and of its square
    first_debias: Real  # these two undo the averages' start at zero
    second_root_debias: Real


def factors(photos: int, batch: int = 1) -> Factors:
    """For the summed gradient of `batch` photos, which bring the number seen to `photos`.

    The averages forget at the same pace per photo, and hold noise of the same size, whatever the batch.
    """
    kept = Averages(BETA1**batch, BETA2**batch)
    added = Averages((1 - kept.first) / batch**0.5, (1 - kept.second) / batch)
    return Factors(kept, added, 1 / (1 - BETA1**photos), (1 - BETA2**photos) ** -0.5)


@formula
def finite(gradient: Real) -> Real:
    return select(abs(gradient) < MAX_GRADIENT, gradient, 0.0)


@formula
def step_scale(second: Real, weights: Factors) -> Real:
    """1/√v̂."""
    return 1 / (sqrt(second) * weights.second_root_debias + EPSILON)


@formula
def adam(gradient: Real, averages: Averages, weights: Factors) -> tuple[Real, Averages]:
    """The normalised direction m̂/√v̂, and the new averages. A gradient that is not finite counts as zero."""
    gradient = finite(gradient)
    first = weights.kept.first * averages.first + weights.added.first * gradient
    first = select(abs(first) > MIN_FIRST, first, 0.0)
    second = weights.kept.second * averages.second + (weights.added.second * gradient * gradient + MIN_SECOND)
    direction = first * weights.first_debias * step_scale(second, weights)
    return direction, Averages(first, second)
