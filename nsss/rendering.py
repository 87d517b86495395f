"""Draw a model, and differentiate the drawing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nsss.autodiff.projection import ViewGradient
from nsss.camera import Camera
from nsss.devices import open_backend
from nsss.model import Mixture
from nsss.parameters import Array, Parameters, RenderSettings, on_host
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


def draw(backend: Backend, table: Array, count: int, camera: Camera, settings: RenderSettings) -> None:
    """The forward pass, for a camera in the table's frame. The image stays in the back end."""
    backend.project(table, count, viewpoint(camera, settings))
    backend.bin()
    backend.blend(settings.background)


class Renderer:
    """Draws one model many times, keeping it and the frame's buffers on the device. One thread at a time.

    It copies the model as it is now. Without a `device`, it works where the model's arrays are.
    """

    def __init__(self, model: Mixture, device: str | None = None) -> None:
        self.backend = open_backend(device or ("cpu" if isinstance(model.means, np.ndarray) else "cuda"))
        self._count, self._settings, self._origin = len(model), model.settings, np.array(model.origin)
        self._table = self.backend.zeros((max(blocks_for(len(model)), 1), COLUMNS, LANES))
        pack(model, self._table, self.backend.xp)

    def __call__(self, camera: Camera) -> Array:
        """The (height, width, 3) float32 image. Scoops and bright colours can take it outside [0, 1]."""
        local = replace(camera, translation=camera.translation + camera.rotation @ self._origin)
        draw(self.backend, self._table, self._count, local, self._settings)
        return self.backend.image()


def render(model: Mixture, camera: Camera, device: str | None = None) -> Array:
    """The (height, width, 3) float32 image of a model. For many images, make a `Renderer` once."""
    return Renderer(model, device)(camera)


def render_vjp(
    model: Mixture, camera: Camera, device: str | None = None
) -> tuple[Array, Callable[[Array], Gradient]]:
    """The image, and a function from a loss's gradient with respect to it to that of every parameter."""
    renderer = Renderer(model, device)
    image, backend = renderer(camera), renderer.backend
    shape, count, sh_degree = image.shape, len(model), model.sh_degree

    def pullback(d_image: Array) -> Gradient:
        if d_image.shape != shape:
            raise ValueError(f"d_image has the shape {d_image.shape}, but the image has {shape}")
        backend.set_image_gradient(d_image)
        backend.blend_backward()
        d_model = unpack(backend.project_backward(), count, sh_degree)
        d_view = unflatten(ViewGradient, on_host(backend.view_gradients())[0].tolist())
        return Gradient(**d_model.arrays(), camera=_camera_gradient(camera, d_view))

    return image, pullback


def _camera_gradient(camera: Camera, d_view: ViewGradient) -> CameraGradient:
    d_turn, d_translation = np.array(d_view.turn), -np.asarray(camera.rotation) @ d_view.position
    return CameraGradient(d_turn + np.cross(d_translation, camera.translation), d_translation, d_turn)
