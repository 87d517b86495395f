"""Stochastic gradient Hamiltonian Monte Carlo, for one component's centre."""

from typing import NamedTuple

from nsss.primitives import Mat3, Real, Vec3, exp, formula, maximum, select

DEAD_OPACITY = 0.005
GATE_SHARPNESS = 100.0
MIN_RETENTION = -0.95  # at −1 or below, the momentum would grow without bound


class Dynamics(NamedTuple):
    step: Real  # ε; its square acts as the learning rate
    retention: Real  # 1 − εC
    noise: Real  # √(2εC)
    burn_in: Real  # 1 or 0


def dynamics(rate: float, friction: float, *, burn_in: bool) -> Dynamics:
    """Burn-in takes the paper's C_b as its friction. With no friction it is plain Adam."""
    step = rate**0.5
    return Dynamics(step, 1 - step * friction, (2 * step * friction) ** 0.5, float(burn_in))


@formula
def gate(opacity: Real) -> Real:
    """γ: near 0 for solid components, which just descend, and about ½ for transparent ones, which explore."""
    return 1 / (1 + exp(GATE_SHARPNESS * (abs(opacity) - DEAD_OPACITY)))


@formula
def sghmc(
    direction: Vec3, momentum: Vec3, opacity: Real, axes: Mat3, normal: Vec3, settings: Dynamics
) -> tuple[Vec3, Vec3]:
    """The centre's move and its next momentum, from Adam's direction and a standard normal draw."""
    gamma, burn_in = gate(opacity), settings.burn_in > 0
    shaped = axes @ (axes.T @ normal)
    noise = Vec3(*(select(burn_in, a, b) for a, b in zip(shaped, normal, strict=True)))
    retained = momentum * maximum(gamma * settings.retention, MIN_RETENTION)
    momentum = retained - direction * settings.step + noise * (gamma * settings.noise)
    # Burn-in keeps no momentum, so sampling starts from rest.
    return momentum * settings.step, Vec3(*(select(burn_in, 0.0, part) for part in momentum))
