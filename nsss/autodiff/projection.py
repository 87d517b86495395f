"""From a 3D component to the 2D splat that a camera sees, and back."""

from typing import NamedTuple

from nsss.autodiff.component import (
    Body,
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
from nsss.primitives import Mat3, Real, Vec2, Vec3, formula, select


class Viewpoint(NamedTuple):
    """A camera in the model's frame, with the model's render settings. Switches are 1 or 0."""

    rotation: Mat3  # world to camera
    position: Vec3
    pinhole: Pinhole
    gain: Vec3  # the photo's exposure and white balance
    near: Real
    blur: Real
    compensate: Real
    student: Real  # 0 draws Gaussians
    t_critical: Real


class ViewGradient(NamedTuple):
    """With respect to what training can learn about a photo. It adds across components."""

    turn: Vec3  # of the rotation vector ω in `rotation = exp(ω) @ rotation`, with the position held
    position: Vec3
    gain: Vec3


class Splat(NamedTuple):
    centre: Vec2
    ellipse: Ellipse
    opacity: Real
    tau: Real
    colour: Vec3


@formula
def in_camera_frame(body: Body, view: Viewpoint) -> tuple[Vec3, Mat3]:
    """The component's centre and axes. Subtracting first keeps digits far from the origin."""
    axes = principal_axes(body.log_scale, body.quaternion)
    return view.rotation @ (body.mean - view.position), view.rotation @ axes


@formula
def project(body: Body, harmonics: Harmonics, view: Viewpoint) -> Splat:
    centre, spread = perspective(*in_camera_frame(body, view), view.pinhole)
    ellipse = whiten(spread, view.blur)
    opacity = signed_opacity(body.raw_opacity) * select(
        view.compensate > 0, blur_dimming(spread, ellipse), 1.0
    )
    # A pixel is a weighted sum of colours, so a gain on those is one on the image, less its background.
    colour = shade(harmonics, body.mean - view.position) * view.gain
    return Splat(centre, ellipse, opacity, tail(body.log_nu) * view.student, colour)


@formula
def project_backward(
    body: Body, harmonics: Harmonics, view: Viewpoint, d_splat: Splat
) -> tuple[Body, Harmonics, ViewGradient]:
    point, axes = in_camera_frame(body, view)
    _, spread = perspective(point, axes, view.pinhole)
    ellipse = whiten(spread, view.blur)
    dimming = select(view.compensate > 0, blur_dimming(spread, ellipse), 1.0)

    d_dimming = d_splat.opacity * signed_opacity(body.raw_opacity) * view.compensate
    d_dimmed_spread, d_dimmed_ellipse = blur_dimming_backward(spread, ellipse, d_dimming)
    d_ellipse = Ellipse(*(a + b for a, b in zip(d_splat.ellipse, d_dimmed_ellipse, strict=True)))
    d_spread = Spread(*map(Vec3.__add__, whiten_backward(spread, view.blur, d_ellipse), d_dimmed_spread))
    d_point, d_axes = perspective_backward(point, axes, view.pinhole, d_splat.centre, d_spread)
    ray = body.mean - view.position
    d_harmonics, d_ray = shade_backward(harmonics, ray, d_splat.colour * view.gain)

    d_body = Body(
        view.rotation.T @ d_point + d_ray,
        *principal_axes_backward(body.log_scale, body.quaternion, view.rotation.T @ d_axes),
        signed_opacity_backward(body.raw_opacity, d_splat.opacity * dimming),
        tail_backward(body.log_nu, d_splat.tau * view.student),
    )
    # Turning the camera's frame by ω moves each vector v in it by ω × v. The ray does not turn.
    first, second, third = map(Vec3.cross, axes.T, d_axes.T)
    d_turn = point.cross(d_point) + first + second + third
    return (
        d_body,
        d_harmonics,
        ViewGradient(d_turn, d_body.mean * -1.0, d_splat.colour * shade(harmonics, ray)),
    )
