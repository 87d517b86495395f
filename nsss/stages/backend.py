"""What the renderer and the trainer ask of a device."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol, TypeAlias

from nsss.autodiff.loss import LossWeights
from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings

# Each back end has records of its own for these. They point into buffers that the next `project` reuses.
Splats: TypeAlias = Any  # one view's projected components
Raster: TypeAlias = Any  # their tiles' lists, and as `planes` the image: (planes, rows, columns), padded
Visibility: TypeAlias = Any  # which views saw which components, and as `sums` those splats' `GradientSums`

LOSS_SUMS = 1024  # on a GPU, one float32 would lose digits, and every warp would contend for it


class Backend(Protocol):
    """The stages of a step, for one `Variant`. Each takes what the one before returned:

        project → rasterise → loss → rasterise_backward → update

    Making a back end is cheap. In training, a GPU's stages only queue work.
    """

    name: str  # "cpu" or "cuda"
    xp: ModuleType  # NumPy or CuPy
    padding: int  # planes have a multiple of this many rows and columns
    variant: Variant

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """A float32 array on the device, aligned for its kernels."""

    def free_bytes(self) -> int:
        """How much more memory the device can give."""

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> Splats:
        """The first `count` components of a parameter table, or none. There is a view for each rank."""

    def rasterise(self, splats: Splats, background: Colour) -> Raster:
        """Composite each tile's splats from front to back. Equal depths go in the order of the components."""

    def loss(
        self, planes: Array, photo: Photo, background: Colour, weights: LossWeights, sums: Array
    ) -> Array:
        """The gradient of three planes' loss, times each block's `trust`. The loss is added to `sums`."""

    def rasterise_backward(self, raster: Raster, d_planes: Array) -> Visibility:
        """Accumulate each splat's 2D gradients. It may be repeated with other `d_planes`."""

    def project_backward(self, seen: Visibility) -> tuple[Array, Array]:
        """In place of `update`: a new table that holds each parameter's gradient, and `d_views`."""

    def update(self, seen: Visibility, tables: Tables, settings: StepSettings, step: int, seed: int) -> Array:
        """The projection's adjoint and the optimiser in one pass, with no gradient array between them.

        `tables.parameters` is the table that was projected. Rows past `count` stay zero. A component's
        noise is `standard_normal(component, step, seed)`, with `step` and `seed` below 2³¹. Returns
        `d_views`: each view's flattened `ViewGradient`, or None if the variant has none.
        """


class Sharding(Backend, Protocol):
    """What else it takes for splats and their sums to travel between ranks, as rows of floats."""

    def pack(
        self, table: Array, count: int, views: Sequence[Viewpoint]
    ) -> tuple[Array, list[int], Visibility]:
        """The visible splats, view after view, and how many each view has. It waits for the device.

        Their sums are to come back, row for row, into the visibility's `sums`, which shares their memory.
        """

    def adopt(self, rows: Array, view: Viewpoint) -> Splats:
        """In place of `project`: the splats that the ranks packed for this view."""

    def sum_rows(self, seen: Visibility) -> Array:
        """A row of sums for each adopted splat."""
