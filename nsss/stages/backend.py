"""What the renderer and the trainer ask of a device."""

from collections.abc import Sequence
from types import ModuleType
from typing import Protocol

from nsss.autodiff.projection import Viewpoint
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings

SPLAT_FLOATS, MOMENT_FLOATS = 16, 12  # a `Projected` and its `Moments` as they travel, in whole 16 bytes


class Backend(Protocol):
    """One frame's buffers and the stages that fill them, each reading what the one before left:

        project → bin → blend → loss → blend_backward → update

    The buffers grow as needed and serve frame after frame, of any size. Making a back end is cheap. Only
    `take_loss` and reading an array wait for the device.
    """

    name: str  # "cpu" or "cuda"
    xp: ModuleType  # NumPy or CuPy

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """A float32 array on the device, aligned for its kernels. Tables are made with this."""

    def free_bytes(self) -> int:
        """How much more memory the device can give."""

    def project(self, table: Array, count: int, view: Viewpoint) -> None:
        """Turn the first `count` components of a parameter table into splats. `count` may be 0."""

    def bin(self) -> None:
        """List each tile's splats from front to back. Equal depths go in the order of the components."""

    def blend(self, background: Colour) -> None:
        """Composite the image."""

    def image(self) -> Array:
        """A copy of the image: (height, width, 3) float32, not clipped."""

    def loss(self, photo: Photo, ssim_weight: float) -> None:
        """Take the image's gradient from its mean loss against a photo over the same background."""

    def take_loss(self) -> float:
        """The mean of the losses since the last call."""

    def set_image_gradient(self, d_image: Array) -> None:
        """In place of `loss`: take the image's gradient from a (height, width, 3) array of either device."""

    def blend_backward(self) -> None:
        """Sum each splat's `Moments`. It may be repeated with another image gradient."""

    def project_backward(self) -> Array:
        """In place of `update`: a new table that holds each parameter's gradient."""

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        """The projection's adjoint and the optimiser in one pass, with no gradient array between them.

        `tables.parameters` is the table that was projected. Rows past `count` stay zero. A component's
        noise is `standard_normal(component, step, seed)`, with `step` and `seed` below 2³¹.
        """

    def view_gradients(self) -> Array:
        """After `update` or `project_backward`: the flattened `ViewGradient`, as an array of one row."""

    def adopt(self, splats: Array, view: Viewpoint) -> None:
        """In place of `project`: take the (n, SPLAT_FLOATS) splats that `Shard`s made for this view."""

    def moments(self) -> Array:
        """In place of `update`: the adopted splats' (n, MOMENT_FLOATS) moments, until the next frame."""

    def shard(self) -> "Shard":
        """For training on several ranks."""


class Shard(Protocol):
    """The first and last stage for one rank's components, in all the views that the ranks blend."""

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> tuple[Array, list[int]]:
        """The visible splats, view after view, and how many each view has. It waits for the device."""

    def returned_moments(self) -> Array:
        """Where to put those splats' moments, row for row. It takes the place of the splats."""

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        """As `Backend.update`, on the sum of the views' gradients."""

    def view_gradients(self) -> Array:
        """After `update`: this shard's share of each view's flattened `ViewGradient`."""
