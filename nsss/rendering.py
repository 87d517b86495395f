"""Draw a model, and differentiate the drawing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nsss.autodiff.channels import DIFFERENTIABLE, Channels, listed
from nsss.autodiff.projection import ViewGradient
from nsss.autodiff.variant import Variant
from nsss.camera import Camera
from nsss.devices import open_backend
from nsss.families import family_named
from nsss.model import Mixture
from nsss.parameters import Array, Parameters, on_host
from nsss.primitives import LANES, unflatten
from nsss.stages.backend import Backend
from nsss.stages.projection import viewpoint
from nsss.stages.table import COLUMNS, blocks_for, pack, unpack


@dataclass(frozen=True, eq=False)
class CameraGradient:
    """With respect to a camera's pose. Each is a (3,) float64 array on the host."""

    rotation: np.ndarray  # of ω in `Rotation.from_rotvec(ω).as_matrix() @ camera.rotation`
    translation: np.ndarray
    turn: np.ndarray  # of ω again, but with the camera's centre held in place of its translation


@dataclass(eq=False)
class Gradient(Parameters):
    """An array for each of the model's, and the gradient with respect to the camera."""

    camera: CameraGradient


class Renderer:
    """Draws one model many times, keeping it and the buffers on the device. One thread at a time.

    It copies the model as it is now. Without a `device`, it works where the model's arrays are. With
    `channels`, each call gives a dictionary of those maps in place of the image.
    """

    _offered: Iterable[str] = DIFFERENTIABLE
    _view_gradients = False

    def __init__(
        self, model: Mixture, device: str | None = None, channels: Iterable[str] | None = None
    ) -> None:
        self._asked = None if channels is None else listed(channels)
        self._channels = Channels.of(["rgb"] if self._asked is None else self._asked, self._offered)
        variant = Variant(family_named(model.settings.kernel), self._channels, self._view_gradients)
        self.backend = open_backend(
            device or ("cpu" if isinstance(model.means, np.ndarray) else "cuda"), variant
        )
        self._count, self._settings, self._origin = len(model), model.settings, np.array(model.origin)
        self.exposures = model.exposures
        self._table = self.backend.zeros((max(blocks_for(len(model)), 1), COLUMNS, LANES))
        pack(model, self._table, self.backend.xp)

    def __call__(self, camera: Camera) -> Array:
        """The (height, width, 3) float32 image. Scoops and bright colours can take it outside [0, 1]."""
        local = replace(camera, translation=camera.translation + camera.rotation @ self._origin)
        splats = self.backend.project(
            self._table, self._count, [viewpoint(local, self._settings, self.exposures.of(camera))]
        )
        self._raster = self.backend.rasterise(splats, self._settings.background)
        maps = self._channels.maps(self._raster.planes, camera)
        return maps["rgb"] if self._asked is None else {name: maps[name] for name in self._asked}


class _DifferentiableRenderer(Renderer):
    _view_gradients = True

    def pullback(self, camera: Camera, sh_degree: int, d_maps: Array | Mapping[str, Array]) -> Gradient:
        if isinstance(d_maps, Mapping) == (self._asked is None):
            raise TypeError(
                "a pullback takes a dictionary if render_vjp was given channels, and else an array"
            )
        backend, d_maps = self.backend, {"rgb": d_maps} if self._asked is None else d_maps
        d_planes = planes_gradient(backend, self._raster.planes, camera, d_maps)
        d_table, d_views = backend.project_backward(backend.rasterise_backward(self._raster, d_planes))
        d_view = unflatten(ViewGradient, on_host(d_views)[0].tolist())
        return Gradient(
            **unpack(d_table, self._count, sh_degree).arrays(), camera=_camera_gradient(camera, d_view)
        )


def render(
    model: Mixture, camera: Camera, device: str | None = None, *, channels: Iterable[str] | None = None
) -> Array:
    """The (height, width, 3) float32 image of a model, or some maps. For many, make a `Renderer` once."""
    return Renderer(model, device, channels)(camera)


def render_vjp(
    model: Mixture, camera: Camera, device: str | None = None, *, channels: Iterable[str] | None = None
) -> tuple[Array, Callable[[Array], Gradient]]:
    """As `render`, and a function from a loss's gradient with respect to that to every parameter's."""
    renderer = _DifferentiableRenderer(model, device, channels)
    return renderer(camera), partial(renderer.pullback, camera, model.sh_degree)


def planes_gradient(
    backend: Backend, planes: Array, camera: Camera, d_maps: Mapping[str, Array], depth_unit: float = 1.0
) -> Array:
    """From the maps' gradients, which may be on either device."""
    move = on_host if backend.xp is np else backend.xp.asarray
    d_planes, d_maps = backend.zeros(planes.shape), {name: move(d_map) for name, d_map in d_maps.items()}
    backend.variant.channels.maps_backward(planes, camera, d_maps, d_planes, depth_unit)
    return d_planes


def _camera_gradient(camera: Camera, d_view: ViewGradient) -> CameraGradient:
    d_turn, d_translation = np.array(d_view.rotation), -np.asarray(camera.rotation) @ d_view.position
    return CameraGradient(d_turn + np.cross(d_translation, camera.translation), d_translation, d_turn)
