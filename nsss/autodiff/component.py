"""A component's stored parameters, and what they mean: its axes, its opacity and its tail."""

from typing import NamedTuple

from nsss.parameters import MAX_LOG_NU
from nsss.primitives import Mat3, Real, Vec3, clamp, exp, formula, rsqrt, select


class Quaternion(NamedTuple):
    w: Real
    x: Real
    y: Real
    z: Real


class Geometry(NamedTuple):
    """All of a component but its colour."""

    mean: Vec3
    log_scale: Vec3
    quaternion: Quaternion
    raw_opacity: Real
    log_nu: Real


def inverse_length(vector: tuple[Real, ...]) -> Real:
    """1/|vector|, finite for the zero vector too."""
    return rsqrt(sum((element * element for element in vector), 1e-30))


@formula
def rotation_matrix(quaternion: Quaternion) -> Mat3:
    normaliser = inverse_length(quaternion)
    w, x, y, z = (element * normaliser for element in quaternion)
    return Mat3(
        Vec3(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        Vec3(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        Vec3(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@formula
def rotation_matrix_backward(quaternion: Quaternion, d_rotation: Mat3) -> Quaternion:
    # Turning R by a small angle ω changes the loss by ω · torque, and the unit quaternion q by ½ (0, ω) q.
    first, second, third = map(Vec3.cross, rotation_matrix(quaternion).T, d_rotation.T)
    torque = first + second + third
    w, axis = quaternion.w, Vec3(*quaternion[1:])
    normaliser = inverse_length(quaternion)
    factor = 2 * normaliser * normaliser
    return Quaternion(-torque.dot(axis) * factor, *((torque * w + torque.cross(axis)) * factor))


@formula
def scales(log_scale: Vec3) -> Vec3:
    return Vec3(*map(exp, log_scale))


@formula
def principal_axes(log_scale: Vec3, quaternion: Quaternion) -> Mat3:
    """M = R diag(s), whose columns are the component's axes. Its covariance is M Mᵀ."""
    scale = scales(log_scale)
    return Mat3(*(row * scale for row in rotation_matrix(quaternion)))


@formula
def principal_axes_backward(log_scale: Vec3, quaternion: Quaternion, d_axes: Mat3) -> tuple[Vec3, Quaternion]:
    scale, axes = scales(log_scale), principal_axes(log_scale, quaternion)
    d_log_scale = axes.x * d_axes.x + axes.y * d_axes.y + axes.z * d_axes.z
    return d_log_scale, rotation_matrix_backward(quaternion, Mat3(*(row * scale for row in d_axes)))


@formula
def signed_opacity(raw: Real) -> Real:
    """tanh, so that opacity passes smoothly from splatting to scooping."""
    return 1 - 2 / (exp(2 * raw) + 1)


@formula
def signed_opacity_backward(raw: Real, d_opacity: Real) -> Real:
    # 1 − tanh² in a form that keeps its digits as tanh nears 1.
    decay = exp(-2 * abs(raw))
    return d_opacity * 4 * decay / ((1 + decay) * (1 + decay))


@formula
def tail(log_nu: Real) -> Real:
    """τ = 1/ν. Splats carry τ, in which nothing cancels as ν grows."""
    return exp(-clamp(log_nu, 0.0, MAX_LOG_NU))


@formula
def tail_backward(log_nu: Real, d_tau: Real) -> Real:
    return select((log_nu >= 0) & (log_nu <= MAX_LOG_NU), -d_tau * tail(log_nu), 0.0)
