"""Draw a model, and differentiate the drawing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nsss.camera import Camera
from nsss.devices import open_backend
from nsss.model import Mixture
from nsss.parameters import Array, Parameters, RenderSettings
from nsss.primitives import LANES
from nsss.stages.backend import Backend
from nsss.stages.projection import viewpoint
from nsss.stages.table import COLUMNS, blocks_for, pack, unpack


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
) -> tuple[Array, Callable[[Array], Parameters]]:
    """The image, and a function from a loss's gradient with respect to it to that of every parameter."""
    renderer = Renderer(model, device)
    image, backend = renderer(camera), renderer.backend
    shape, count, sh_degree = image.shape, len(model), model.sh_degree

    def pullback(d_image: Array) -> Parameters:
        if d_image.shape != shape:
            raise ValueError(f"d_image has the shape {d_image.shape}, but the image has {shape}")
        backend.set_image_gradient(d_image)
        backend.blend_backward()
        return unpack(backend.project_backward(), count, sh_degree)

    return image, pullback
