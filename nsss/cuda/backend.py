"""The stages of a step on the GPU. In training the host only queues kernels, and runs ahead of the device."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from nsss.autodiff.loss import LossWeights
from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cuda import components, loss, rasterise, runtime, transients, update
from nsss.cuda.components import SUM_FLOATS, Visibility, warps_for
from nsss.cuda.intersection import Intersector, TileLists
from nsss.cuda.photos import PhotoCache
from nsss.cuda.sort import Sorter
from nsss.cuda.tiles import SPLAT_FLOATS, Screen, screen_of
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.primitives import LANES, Vec3, flatten
from nsss.stages.projection import VIEW_FLOATS
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings

Made = TypeVar("Made")

MIN_PAIRS, MAX_PAIRS = 2**12, 2**29
BYTES_PER_PAIR = 17  # a key and a value, twice, and the sort's counts
LEAST_HEADROOM, NEW_HEADROOM = 1.25, 2  # room for pairs, as a multiple of the most that a view has needed
REGROWTH = 1.125  # a buffer that was outgrown will be again, and CuPy's pool keeps every one that is dropped
STEPS_BETWEEN_FITS = 20  # fitting the pairs' buffers waits for the device


class Splats(NamedTuple):
    table: Array
    total: int  # visible or not
    view: Viewpoint
    rows: Array
    screen: Screen


class Raster(NamedTuple):
    splats: Splats
    lists: TileLists
    planes: Array


class CudaBackend:
    """See `nsss.stages.backend.Sharding`."""

    name, padding = "cuda", 1

    def __init__(self, variant: Variant) -> None:
        self.variant, self._gpu = variant, runtime.gpu()
        self.xp = self._gpu.xp
        self._buffers: dict[str, Array] = {}
        self._photos = PhotoCache(self._gpu)
        self._intersector = Intersector(self.xp, LANES)
        self._pairs = Sorter(self.xp, MIN_PAIRS)
        self._most_pairs = self.xp.zeros(1, "int32")
        self._fitted_tiles = self._fitted_splats = self._unfitted_steps = 0  # as of the last `_fit_pairs`
        self._training = False  # whether the last view's sums went into an update
        self._zero_sums = 0  # how many are known to be: `update` clears what it reads
        self._warned = False

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self._making_room(lambda: self.xp.zeros(shape, "float32"))

    def free_bytes(self) -> int:
        return self._gpu.free_bytes()

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> Splats:
        (view,) = views
        room = len(table) * LANES  # buffers fit the whole table, so they last while the count grows into it
        rows, outputs = self._buffer("splats", room * SPLAT_FLOATS), self._unsorted(count, room)
        components.project(self.variant.projection).launch_over(
            max(count, 1), table, count, view, rows, *outputs
        )
        return Splats(table, count, view, rows, screen_of(view))

    def rasterise(self, splats: Splats, background: Colour) -> Raster:
        lists, screen = self.intersect_tiles(splats), splats.screen
        planes = self._shaped("planes", (len(self.variant.channels), screen.height, screen.width))
        kernel = rasterise.rasterise(self.variant.rasterisation)
        kernel.launch(screen.tiles, splats.rows, lists, screen, Vec3(*background), planes)
        return Raster(splats, lists, planes)

    def intersect_tiles(self, splats: Splats) -> TileLists:
        screen = splats.screen
        self._intersector.count(splats.total, self._most_pairs)
        self._unfitted_steps += 1
        if (
            not self._training  # the caller will wait for the picture anyway
            or self._unfitted_steps >= STEPS_BETWEEN_FITS
            or screen.tiles > self._fitted_tiles * LEAST_HEADROOM
            or splats.total > self._fitted_splats * LEAST_HEADROOM
        ):
            self._fit_pairs(splats)
        self._training = False
        starts, order = (self._buffer(name, screen.tiles + 1, "int32") for name in ("starts", "order"))
        return self._intersector.list_tiles(splats.rows, screen, self._pairs, starts, order)

    def loss(
        self, planes: Array, photo: Photo, background: Colour, weights: LossWeights, sums: Array
    ) -> Array:
        (height, width, _), d_loss = photo.texels.shape, 1 / (3 * max(photo.counted_pixels, 1))
        texels = self._making_room(lambda: self._photos.texels(photo))
        inputs = loss.LossInputs(planes, texels, width, height, Vec3(*background), weights, d_loss)
        d_windows, d_planes = (
            self._buffer("d_windows", 9 * width * height),
            self._shaped("d_planes", planes.shape),
        )
        blocks = loss.loss_blocks(width, height)
        loss.loss.launch(blocks, inputs, d_windows, sums)
        loss.loss_backward.launch(blocks, inputs, d_windows, d_planes)
        if weights.doubt:
            transients.discount.launch_over(transients.thread_count(width, height), inputs, d_planes)
        return d_planes

    def rasterise_backward(self, raster: Raster, d_planes: Array) -> Visibility:
        (table, count, view, rows, screen), lists, planes = raster
        sums = self._buffer("sums", self._intersector.depths.capacity * SUM_FLOATS)
        if self._zero_sums < len(sums):
            sums.fill(0)
        self._zero_sums = 0
        kernel = rasterise.rasterise_backward(self.variant.rasterisation)
        kernel.launch(screen.tiles, rows, lists, screen, planes, d_planes, sums)
        tile_counts = self._intersector.tile_counts
        return Visibility(table, count, view, sums, tile_counts, tile_counts, table, 1, warps_for(count))

    def project_backward(self, seen: Visibility) -> tuple[Array, Array]:
        gradients, d_views = self.zeros(seen.parameters.shape), self._d_views(seen)
        update.project_backward(self.variant).launch_over(seen.components, seen, gradients, d_views)
        return gradients, d_views.sum(axis=1) if self.variant.view_gradients else None

    def update(self, seen: Visibility, tables: Tables, settings: StepSettings, step: int, seed: int) -> Array:
        optimiser = update.Optimiser(tables.first, tables.second, tables.momentum, settings, step, seed)
        d_views = self._d_views(seen) if self.variant.view_gradients else seen.sums  # which then goes unused
        update.update(self.variant).launch_over(seen.components, seen, optimiser, d_views)
        self._training, self._zero_sums = True, 0 if self.variant.sharded else len(seen.sums)
        return d_views.sum(axis=1) if self.variant.view_gradients else None

    def pack(
        self, table: Array, count: int, views: Sequence[Viewpoint]
    ) -> tuple[Array, list[int], Visibility]:
        viewpoints, shape = (
            self.xp.asarray(list(map(flatten, views)), "float32"),
            (len(views), warps_for(count)),
        )
        visible, counts = (self._shaped(name, shape, "int32") for name in ("visible", "visible_counts"))
        seen = Visibility(table, count, views[-1], table, visible, counts, viewpoints, *shape)
        components.find_visible(self.variant.projection).launch_over(count, seen)
        seen, totals = (
            seen._replace(ends=counts.cumsum(dtype="int32").reshape(shape)),
            counts.sum(axis=1).tolist(),
        )
        rows = self._shaped("outgoing", (sum(totals), SPLAT_FLOATS))
        components.pack(self.variant.projection).launch_over(count, seen, rows)
        return rows, totals, seen._replace(sums=self._shaped("outgoing", (len(rows), SUM_FLOATS)))

    def adopt(self, rows: Array, view: Viewpoint) -> Splats:
        count = len(rows)
        components.adopt.launch_over(
            max(count, 1), rows, count, *self._unsorted(count, int(count * LEAST_HEADROOM))
        )
        return Splats(rows, count, view, rows, screen_of(view))

    def sum_rows(self, seen: Visibility) -> Array:
        return seen.sums[: seen.components * SUM_FLOATS].reshape(seen.components, SUM_FLOATS)

    def _unsorted(self, count: int, room: int) -> tuple[Array, Array]:
        """Where splats put their tile counts and depths. If `count` outgrows them, they get `room`."""
        if count > self._intersector.depths.capacity:
            self._intersector = self._making_room(lambda: Intersector(self.xp, room))
        return self._intersector.tile_counts, self._intersector.depths.unsorted

    def _d_views(self, seen: Visibility) -> Array:
        return self._shaped("d_views", (seen.views, seen.warps, VIEW_FLOATS))

    def _fit_pairs(self, splats: Splats) -> None:
        """Wait for the device, and grow the pairs' buffers to suit the views so far, if memory allows."""
        self._fitted_tiles = max(self._fitted_tiles, splats.screen.tiles)
        self._fitted_splats, self._unfitted_steps = max(self._fitted_splats, splats.total), 0
        needed = int(self._most_pairs.get()[0])
        if needed * LEAST_HEADROOM > self._pairs.capacity:
            capacity = min(needed * NEW_HEADROOM, self.free_bytes() // (2 * BYTES_PER_PAIR), MAX_PAIRS)
            if capacity > self._pairs.capacity * LEAST_HEADROOM:
                self._pairs = self._making_room(lambda: Sorter(self.xp, capacity))
        if needed > self._pairs.capacity and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning(
                f"A view has {needed:,} tile intersections, and the GPU has room for "
                f"{self._pairs.capacity:,}. The pictures stay right but come much more slowly. Free some of "
                "the GPU's memory, or lower --max-size or --components."
            )

    def _shaped(self, name: str, shape: tuple[int, ...], dtype: str = "float32") -> Array:
        return self._buffer(name, math.prod(shape), dtype)[: math.prod(shape)].reshape(shape)

    def _buffer(self, name: str, size: int, dtype: str = "float32") -> Array:
        """At least this large, and the same memory from step to step."""
        if name not in self._buffers or len(self._buffers[name]) < size:
            room = size if self._buffers.pop(name, None) is None else int(size * REGROWTH)
            self._buffers[name] = self._making_room(lambda: self.xp.empty(room, dtype))
        return self._buffers[name]

    def _making_room(self, allocate: Callable[[], Made]) -> Made:
        """Photos are only kept for speed, so they go before anything fails."""
        try:
            return allocate()
        except MemoryError:
            self._photos.clear()
        return allocate()
