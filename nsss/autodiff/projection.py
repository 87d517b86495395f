"""From a 3D component to the 2D splat that a camera sees, and back."""

from typing import NamedTuple

from nsss.autodiff.component import (
    Geometry,
    principal_axes,
    principal_axes_backward,
    signed_opacity,
    signed_opacity_backward,
    tail,
    tail_backward,
)
from nsss.autodiff.ellipse import (
    Ellipse,
    Spread,
    blur_dimming,
    blur_dimming_backward,
    whiten,
    whiten_backward,
)
from nsss.autodiff.harmonics import Harmonics, shade, shade_backward
from nsss.autodiff.perspective import Pinhole, perspective, perspective_backward
from nsss.families import Family
from nsss.primitives import Mat3, Real, Vec2, Vec3, exp, formula, select

USUAL_OFF_AXIS = 0.15  # about the mean of sin²θ over a photo: vignetting leaves the brightness there as it is


class Viewpoint(NamedTuple):
    """A camera in the model's coordinates, with the model's render settings. Switches are 1 or 0."""

    rotation: Mat3  # world to camera
    position: Vec3
    pinhole: Pinhole
    gain: Vec3  # the photo's exposure and white balance
    vignette: Real  # its lens's
    near: Real
    blur: Real
    compensate: Real
    t_critical: Real


class ViewGradient(NamedTuple):
    """With respect to what training can learn about a photo. It adds across components."""

    rotation: Vec3  # of the rotation vector ω in `rotation = exp(ω) @ rotation`, with the position held
    position: Vec3
    gain: Vec3
    vignette: Real


class Splat(NamedTuple):
    centre: Vec2
    ellipse: Ellipse
    opacity: Real
    tau: Real
    colour: Vec3
    depth: Real  # of the centre, along the camera's axis


@formula
def in_camera_space(geometry: Geometry, view: Viewpoint) -> tuple[Vec3, Mat3]:
    """The component's centre and axes. Subtracting first keeps digits far from the origin."""
    axes = principal_axes(geometry.log_scale, geometry.quaternion)
    return view.rotation @ (geometry.mean - view.position), view.rotation @ axes


@formula
def vignetting(point: Vec3, strength: Real) -> Real:
    """A point's brightness by its angle θ from the axis, which falls as exp(−strength · sin²θ)."""
    return exp(strength * (USUAL_OFF_AXIS - _off_axis(point)))


@formula
def vignetting_backward(point: Vec3, strength: Real, d_factor: Real) -> tuple[Vec3, Real]:
    d_log, off_axis = d_factor * vignetting(point, strength), _off_axis(point)
    d_off_axis = -d_log * strength * 2 / (point.dot(point) + 1e-30)
    return (Vec3(point.x, point.y, 0.0) - point * off_axis) * d_off_axis, d_log * (USUAL_OFF_AXIS - off_axis)


def _off_axis(point: Vec3) -> Real:
    return (point.x * point.x + point.y * point.y) / (point.dot(point) + 1e-30)


def project(family: Family, geometry: Geometry, harmonics: Harmonics, view: Viewpoint) -> Splat:
    point, axes = in_camera_space(geometry, view)
    centre, spread = perspective(point, axes, view.pinhole)
    ellipse = whiten(spread, view.blur)
    opacity = signed_opacity(geometry.raw_opacity) * select(
        view.compensate > 0, blur_dimming(spread, ellipse), 1.0
    )
    # A pixel is a weighted sum of colours, so a gain on those is one on the image, less its background.
    colour = shade(harmonics, geometry.mean - view.position) * (view.gain * vignetting(point, view.vignette))
    tau = tail(geometry.log_nu) if family.learns_tail else 0.0
    return Splat(centre, ellipse, opacity, tau, colour, point.z)


def project_backward(
    family: Family,
    geometry: Geometry,
    harmonics: Harmonics,
    view: Viewpoint,
    d_splat: Splat,
    revives: bool = False,
) -> tuple[Geometry, Harmonics, ViewGradient]:
    point, axes = in_camera_space(geometry, view)
    _, spread = perspective(point, axes, view.pinhole)
    ellipse = whiten(spread, view.blur)
    dimming = select(view.compensate > 0, blur_dimming(spread, ellipse), 1.0)

    d_dimming = d_splat.opacity * signed_opacity(geometry.raw_opacity) * view.compensate
    d_dimmed_spread, d_dimmed_ellipse = blur_dimming_backward(spread, ellipse, d_dimming)
    d_ellipse = Ellipse(*(a + b for a, b in zip(d_splat.ellipse, d_dimmed_ellipse, strict=True)))
    d_spread = Spread(*map(Vec3.__add__, whiten_backward(spread, view.blur, d_ellipse), d_dimmed_spread))
    d_point, d_axes = perspective_backward(point, axes, view.pinhole, d_splat.centre, d_spread)
    ray, darkening = geometry.mean - view.position, vignetting(point, view.vignette)
    d_harmonics, d_ray = shade_backward(harmonics, ray, d_splat.colour * (view.gain * darkening), revives)
    d_response = d_splat.colour * shade(harmonics, ray)
    d_darkened, d_vignette = vignetting_backward(point, view.vignette, d_response.dot(view.gain))
    d_point = d_point._replace(z=d_point.z + d_splat.depth) + d_darkened

    d_geometry = Geometry(
        view.rotation.T @ d_point + d_ray,
        *principal_axes_backward(geometry.log_scale, geometry.quaternion, view.rotation.T @ d_axes),
        signed_opacity_backward(geometry.raw_opacity, d_splat.opacity * dimming),
        tail_backward(geometry.log_nu, d_splat.tau) if family.learns_tail else 0.0,
    )
    # Turning the camera's axes by ω moves each vector v in it by ω × v. The ray does not turn.
    first, second, third = map(Vec3.cross, axes.T, d_axes.T)
    d_rotation = point.cross(d_point) + first + second + third
    return (
        d_geometry,
        d_harmonics,
        ViewGradient(d_rotation, d_geometry.mean * -1.0, d_response * darkening, d_vignette),
    )
