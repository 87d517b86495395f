"""The first and last stage of a step, for one component or one block of them."""

from nsss.autodiff.compositing import GradientSums, splat_gradient
from nsss.autodiff.perspective import Axis, Pinhole
from nsss.autodiff.projection import ViewGradient, Viewpoint, project, project_backward
from nsss.autodiff.variant import Variant
from nsss.camera import Camera
from nsss.exposures import NEUTRAL, Exposure
from nsss.parameters import RenderSettings
from nsss.primitives import Mask, Mat3, Real, Vec3, flatten, formula, select, size_of, unflatten
from nsss.stages.footprint import Projected, footprint
from nsss.stages.table import Row, read_component

VIEW_FLOATS = size_of(ViewGradient)


def viewpoint(camera: Camera, settings: RenderSettings, exposure: Exposure = NEUTRAL) -> Viewpoint:
    """What kernels need to know of a camera in the table's coordinates. Every field is a float."""
    return Viewpoint(
        Mat3(*(Vec3(*row) for row in camera.rotation.tolist())),
        Vec3(*camera.centre.tolist()),
        Pinhole(
            Axis(float(camera.fx), float(camera.cx), float(camera.width)),
            Axis(float(camera.fy), float(camera.cy), float(camera.height)),
        ),
        Vec3(*map(float, exposure.gain)),
        vignette=float(exposure.vignette),
        near=float(settings.near),
        blur=float(settings.blur),
        compensate=float(settings.compensate),
        t_critical=float(settings.cutoff == "t-critical"),
    )


def project_row(variant: Variant, parameters: Row, view: Viewpoint) -> tuple[Projected, Mask]:
    """The splat with its footprint, and whether it is visible."""
    splat = project(variant.family, *read_component(parameters), view)
    reach, visible = footprint(variant.family, splat, view)
    return Projected(splat, reach), visible


def project_row_to_send(variant: Variant, parameters: Row, view: Viewpoint) -> Projected:
    """For a component that another kernel found visible. This one may round the other way: see `is_blank`."""
    (splat, reach), visible = project_row(variant, parameters, view)
    return Projected(splat._replace(depth=select(visible, splat.depth, 0.0)), reach)


@formula
def is_blank(projected: Projected) -> Mask:
    """Whether a splat that was sent is to be passed over."""
    return projected.splat.depth <= 0


def project_row_backward(
    variant: Variant, parameters: Row, view: Viewpoint, sums: GradientSums, visible: Mask
) -> tuple[list[Real], ViewGradient]:
    """The gradient of each column, and the view's. Both are zero where the component was not visible."""
    arguments = variant.family, *read_component(parameters), view
    d_splat = splat_gradient(variant, project(*arguments), sums)
    d_colour = Vec3(*(select(visible, channel, 0.0) for channel in d_splat.colour))
    d_geometry, d_harmonics, d_view = project_backward(
        *arguments, d_splat._replace(colour=d_colour), variant.lean_colour
    )

    def if_visible(record: tuple[Real, ...]) -> list[Real]:
        return [select(visible, gradient, 0.0) for gradient in flatten(record)]

    return if_visible(d_geometry) + flatten(d_harmonics), unflatten(ViewGradient, if_visible(d_view))
