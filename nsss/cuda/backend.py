"""The stages of a step on the GPU. In training the host only queues kernels, and runs ahead of the device."""

import math
from collections.abc import Callable
from typing import TypeVar

from nsss.autodiff.projection import Viewpoint
from nsss.cuda import blend, components, loss, runtime, shard
from nsss.cuda.binning import Binner, TileLists
from nsss.cuda.components import VIEW_FLOATS, History, Scene, warps_for
from nsss.cuda.photos import PhotoCache
from nsss.cuda.sort import Sorter
from nsss.cuda.tiles import Screen, screen_of
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.primitives import LANES, Vec3
from nsss.stages.backend import MOMENT_FLOATS, SPLAT_FLOATS, Shard
from nsss.stages.table import Tables
from nsss.stages.update import StepSettings

Made = TypeVar("Made")

MIN_PAIRS, MAX_PAIRS = 2**12, 2**29
BYTES_PER_PAIR = 17  # a key and a value, twice, and the sort's counts
LEAST_HEADROOM, NEW_HEADROOM = 1.25, 2  # room for pairs, as a multiple of the most that a frame has needed
REGROWTH = 1.125  # a buffer that was outgrown will be again, and CuPy's pool keeps every one that is dropped


class CudaBackend:
    """See `nsss.stages.backend.Backend`."""

    name = "cuda"

    def __init__(self) -> None:
        self._gpu = runtime.gpu()
        self.xp = self._gpu.xp
        self._buffers: dict[str, Array] = {}
        self._photos = PhotoCache(self._gpu)
        self._binner = Binner(self.xp, LANES)
        self._pairs = Sorter(self.xp, MIN_PAIRS)
        self._most_pairs = self.xp.zeros(1, "int32")
        self._fitted_tiles = self._fitted_components = 0  # the most that `_fit_pairs` has seen
        self._training = False  # whether the last frame ended in an update
        self._zero_moments = 0  # how many are known to be: `update` clears what it reads
        self._loss_sums = self.xp.zeros(loss.PARTIAL_SUMS, "float32")
        self._losses = 0
        self._count = 0  # of the frame's splats, visible or not
        self._scene: Scene
        self._screen: Screen
        self._lists: TileLists

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return self._making_room(lambda: self.xp.zeros(shape, "float32"))

    def free_bytes(self) -> int:
        return self._gpu.free_bytes()

    def project(self, table: Array, count: int, view: Viewpoint) -> None:
        rows = len(table) * LANES  # buffers fit the whole table, so they last while the count grows into it
        self._begin_frame(count, view, rows)
        self._scene = Scene(table, count, view)
        self._splats = self._buffer("splats", rows * SPLAT_FLOATS)
        outputs = self._splats, self._binner.tile_counts, self._binner.depths.unsorted
        components.project.launch_over(max(count, 1), self._scene, *outputs)

    def adopt(self, splats: Array, view: Viewpoint) -> None:
        count = len(splats)
        self._begin_frame(count, view, int(count * LEAST_HEADROOM))
        self._splats, outputs = splats, (self._binner.tile_counts, self._binner.depths.unsorted)
        shard.adopt.launch_over(max(count, 1), splats, count, *outputs)

    def bin(self) -> None:
        self._binner.count(self._count, self._most_pairs)
        outgrown = (
            self._screen.tiles > self._fitted_tiles * LEAST_HEADROOM
            or self._count > self._fitted_components * LEAST_HEADROOM
        )
        if outgrown or not self._training:  # outside training, the caller will wait for the picture anyway
            self._fit_pairs()
        self._training = False
        starts = self._buffer("starts", self._screen.tiles + 1, "int32")
        order = self._buffer("order", self._screen.tiles, "int32")
        self._lists = self._binner.list_tiles(self._splats, self._screen, self._pairs, starts, order)

    def blend(self, background: Colour) -> None:
        self._background = Vec3(*background)
        inputs = self._splats, self._lists, self._screen, self._background
        blend.blend.launch(self._screen.tiles, *inputs, self._planes("image"))

    def image(self) -> Array:
        return self._planes("image").transpose(1, 2, 0).copy()

    def loss(self, photo: Photo, ssim_weight: float) -> None:
        width, height = self._screen.width, self._screen.height
        if photo.texels.shape != (height, width, 4):
            raise ValueError(
                f"a {width} × {height} camera cannot be compared with {photo.texels.shape} texels"
            )
        texels = self._making_room(lambda: self._photos.texels(photo))
        d_loss = 1 / (3 * max(photo.counted_pixels, 1))
        pair = loss.Comparison(
            self._planes("image"), texels, width, height, self._background, ssim_weight, d_loss
        )
        blocks, d_windows = loss.loss_blocks(width, height), self._planes("d_windows", 9)
        loss.loss.launch(blocks, pair, d_windows, self._loss_sums)
        loss.loss_backward.launch(blocks, pair, d_windows, self._planes("d_image"))
        self._losses += 1

    def take_loss(self) -> float:
        if not self._losses:
            return 0.0
        mean = float(self._loss_sums.get().sum(dtype=float)) / self._losses
        self._loss_sums.fill(0)
        self._losses = 0
        self._fit_pairs()
        return mean

    def set_image_gradient(self, d_image: Array) -> None:
        self._planes("d_image")[...] = self.xp.asarray(d_image, "float32").transpose(2, 0, 1)

    def blend_backward(self) -> None:
        self._moments = self._buffer("moments", self._binner.depths.capacity * MOMENT_FLOATS)
        if self._zero_moments < len(self._moments):
            self._moments.fill(0)
        self._zero_moments = 0
        inputs = self._splats, self._lists, self._screen, self._planes("image"), self._planes("d_image")
        blend.blend_backward.launch(self._screen.tiles, *inputs, self._moments)

    def project_backward(self) -> Array:
        gradients = self.zeros(self._scene.parameters.shape)
        inputs = self._scene, self._moments, self._binner.tile_counts
        components.project_backward.launch_over(self._count, *inputs, gradients, self._d_views())
        return gradients

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        inputs = self._scene, self._moments, self._binner.tile_counts
        history = History(tables.first, tables.second, tables.momentum)
        components.update.launch_over(self._count, *inputs, history, settings, step, seed, self._d_views())
        self._training, self._zero_moments = True, len(self._moments)

    def view_gradients(self) -> Array:
        return self._d_views().sum(axis=1)

    def moments(self) -> Array:
        self._training = True
        return self._moments[: self._count * MOMENT_FLOATS].reshape(self._count, MOMENT_FLOATS)

    def shard(self) -> Shard:
        return shard.CudaShard(self.xp, self._shaped)

    def _begin_frame(self, count: int, view: Viewpoint, room: int) -> None:
        """If the buffers are too small for `count` splats, they are made for `room`."""
        if count > self._binner.depths.capacity:
            self._binner = self._making_room(lambda: Binner(self.xp, room))
        self._count, self._screen = count, screen_of(int(view.pinhole.x.size), int(view.pinhole.y.size))

    def _d_views(self) -> Array:
        return self._shaped("d_views", (1, warps_for(self._count), VIEW_FLOATS))

    def _fit_pairs(self) -> None:
        """Wait for the device, and grow the pairs' buffers to suit the frames so far, if memory allows."""
        self._fitted_tiles = max(self._fitted_tiles, self._screen.tiles)
        self._fitted_components = max(self._fitted_components, self._count)
        needed = int(self._most_pairs.get()[0])
        if needed * LEAST_HEADROOM > self._pairs.capacity:
            capacity = min(needed * NEW_HEADROOM, self.free_bytes() // (2 * BYTES_PER_PAIR), MAX_PAIRS)
            if capacity > self._pairs.capacity * LEAST_HEADROOM:
                self._pairs = self._making_room(lambda: Sorter(self.xp, capacity))

    def _planes(self, name: str, planes: int = 3) -> Array:
        return self._shaped(name, (planes, self._screen.height, self._screen.width))

    def _shaped(self, name: str, shape: tuple[int, ...], dtype: str = "float32") -> Array:
        return self._buffer(name, math.prod(shape), dtype)[: math.prod(shape)].reshape(shape)

    def _buffer(self, name: str, size: int, dtype: str = "float32") -> Array:
        """At least this large, and the same memory from frame to frame."""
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
