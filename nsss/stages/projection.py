"""The first and last stage of a frame, for one component or one block of them."""

from collections.abc import Sequence

import numpy as np

from nsss.autodiff.blending import Moments, splat_gradient
from nsss.autodiff.perspective import Axis, Pinhole
from nsss.autodiff.projection import Splat, ViewGradient, Viewpoint, project, project_backward
from nsss.camera import Camera
from nsss.parameters import RenderSettings
from nsss.primitives import Mask, Mat3, Real, Vec3, flatten, formula, select, unflatten
from nsss.stages.footprint import Footprint, Projected, footprint
from nsss.stages.table import Row, read_component


def viewpoint(camera: Camera, settings: RenderSettings, gain: Sequence[float] = (1.0, 1.0, 1.0)) -> Viewpoint:
    """What kernels need to know of a camera that is given in the model's frame. Every field is a float."""
    return Viewpoint(
        Mat3(*(Vec3(*row) for row in np.asarray(camera.rotation, float).tolist())),
        Vec3(*camera.centre.tolist()),
        Pinhole(
            Axis(float(camera.fx), float(camera.cx), float(camera.width)),
            Axis(float(camera.fy), float(camera.cy), float(camera.height)),
        ),
        Vec3(*map(float, gain)),
        near=float(settings.near),
        blur=float(settings.blur),
        compensate=float(settings.compensate),
        student=float(settings.kernel == "student"),
        t_critical=float(settings.cutoff == "t-critical"),
    )


def project_row(parameters: Row, view: Viewpoint) -> tuple[Splat, Footprint, Mask]:
    """The splat, its footprint and whether it is visible. The first two flatten to sixteen numbers."""
    body, harmonics = read_component(parameters)
    splat = project(body, harmonics, view)
    return splat, *footprint(body, splat, view)


def project_row_to_send(parameters: Row, view: Viewpoint) -> Projected:
    """For a component that another kernel found visible. This one may round the other way: see `is_blank`."""
    splat, reach, visible = project_row(parameters, view)
    return Projected(splat, reach._replace(depth=select(visible, reach.depth, 0.0)))


@formula
def is_blank(projected: Projected) -> Mask:
    """Whether a splat that was sent is to be passed over."""
    return projected.footprint.depth <= 0


def project_row_backward(
    parameters: Row, view: Viewpoint, sums: Moments, visible: Mask
) -> tuple[list[Real], ViewGradient]:
    """The gradient of each column, and the view's. Both are zero where the component was not visible."""
    body, harmonics = read_component(parameters)
    d_splat = splat_gradient(project(body, harmonics, view), sums)
    d_colour = Vec3(*(select(visible, channel, 0.0) for channel in d_splat.colour))
    d_body, d_harmonics, d_view = project_backward(body, harmonics, view, d_splat._replace(colour=d_colour))

    def if_visible(record: tuple[Real, ...]) -> list[Real]:
        return [select(visible, gradient, 0.0) for gradient in flatten(record)]

    return if_visible(d_body) + flatten(d_harmonics), unflatten(ViewGradient, if_visible(d_view))
