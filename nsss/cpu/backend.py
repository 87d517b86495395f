"""The stages of a step on the CPU. The same inputs give the same bytes, whatever the number of threads."""

from types import ModuleType

import numpy as np
import psutil

from nsss.autodiff.projection import Viewpoint
from nsss.cpu import binning, blend, blend_backward, project, shard, update
from nsss.cpu.buffers import Buffers, aligned_zeros
from nsss.cpu.frame import PATCHES, TILE, Frame, Sightings, chunk_count
from nsss.cpu.launch import MAX_WORKERS
from nsss.cpu.loss import mean_loss
from nsss.parameters import Array, Colour, on_host
from nsss.photo import Photo
from nsss.primitives import LANES, flatten, size_of
from nsss.stages.backend import MOMENT_FLOATS, Shard
from nsss.stages.table import COLUMNS, Tables, blocks_for
from nsss.stages.update import StepSettings

SCRATCH_FLOATS = PATCHES * blend_backward.FIELDS * LANES
NO_TABLE = np.empty((0, COLUMNS, LANES), np.float32)


class CpuBackend:
    """See `nsss.stages.backend.Backend`."""

    name = "cpu"
    xp: ModuleType = np

    def __init__(self) -> None:
        self._buffer = Buffers()
        self._losses: list[float] = []
        self._frame: Frame
        self._fitted: tuple[int, ...] = ()  # what the frame was made for

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return aligned_zeros(shape)

    def free_bytes(self) -> int:
        return int(psutil.virtual_memory().available)

    def project(self, table: Array, count: int, view: Viewpoint) -> None:
        # Python runs on one core while the others wait, so an ordinary step reuses the last one's frame.
        needs = int(count), int(view.pinhole.x.size), int(view.pinhole.y.size), chunk_count()
        if needs != self._fitted or table is not self._frame.table:
            splats = self._buffer("splats", (blocks_for(count) * LANES, LANES))
            self._frame, self._fitted = self._new_frame(table, splats, *needs), needs
        self._frame.viewpoint[:] = flatten(view)
        project.project(self._frame.chunks, self._frame)

    def adopt(self, splats: Array, view: Viewpoint) -> None:
        size = int(view.pinhole.x.size), int(view.pinhole.y.size)
        self._frame = self._new_frame(NO_TABLE, splats, len(splats), *size, chunk_count())
        shard.adopt(self._frame.chunks, self._frame)

    def bin(self) -> None:
        binning.lay_out(1, self._frame)
        if (pairs := int(self._frame.tile_starts[-1])) > len(self._frame.pairs):
            self._frame = self._frame._replace(**self._pair_buffers(0))  # lets go of the old ones
            self._frame = self._frame._replace(**self._pair_buffers(pairs + pairs // 16))
        binning.scatter(self._frame.chunks, self._frame)
        binning.sort(len(self._frame.tile_order), self._frame)

    def blend(self, background: Colour) -> None:
        self._frame.background[:] = background
        blend.blend(len(self._frame.tile_order), self._frame)

    def image(self) -> Array:
        frame = self._frame
        return np.stack(list(frame.image[:, : frame.height, : frame.width]), axis=-1)

    def loss(self, photo: Photo, ssim_weight: float) -> None:
        frame = self._frame
        if photo.texels.shape != (frame.height, frame.width, 4):
            raise ValueError(f"the photo's shape is {photo.texels.shape}, which does not fit the camera")
        self._losses.append(
            mean_loss(frame.image, frame.d_image, photo, frame.background, ssim_weight, self._buffer)
        )

    def take_loss(self) -> float:
        losses, self._losses = self._losses, []
        return sum(losses) / max(len(losses), 1)

    def set_image_gradient(self, d_image: Array) -> None:
        frame = self._frame
        frame.d_image[:, : frame.height, : frame.width] = on_host(d_image).transpose(2, 0, 1)

    def blend_backward(self) -> None:
        blend_backward.blend_backward(len(self._frame.tile_order), self._frame)

    def project_backward(self) -> Array:
        gradients = aligned_zeros(self._frame.table.shape)
        update.project_backward(self._frame.chunks, (self._sightings(), gradients))
        return gradients

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        update.update(self._sightings(), tables, settings, step, seed)

    def view_gradients(self) -> Array:
        return update.view_gradients(self._sightings())

    def moments(self) -> Array:
        moments = self._buffer("summed_moments", (self._frame.components, MOMENT_FLOATS))
        shard.sum_slots(self._frame.chunks, (self._frame, moments))
        return moments

    def shard(self) -> Shard:
        return shard.CpuShard()

    def _sightings(self) -> Sightings:
        frame = self._frame
        return Sightings(
            *(frame.components, frame.chunks, frame.table),
            *(frame.viewpoint[None], frame.visible[None], frame.block_slots[None]),
            *(frame.moments, frame.splats),
            d_views=self._buffer("d_views", (1, len(frame.visible), LANES)),
            scratch=frame.scratch,
        )

    def _new_frame(
        self, table: Array, splats: Array, count: int, width: int, height: int, chunks: int
    ) -> Frame:
        """Memory that a stage never touches costs nothing, so drawing does not pay for the backward pass."""
        across, down, blocks = -(-width // TILE), -(-height // TILE), blocks_for(count)
        tiles, image_shape = across * down, (3, down * TILE, across * TILE)
        return Frame(
            components=count,
            width=width,
            height=height,
            tiles_across=across,
            chunks=chunks,
            viewpoint=np.empty(size_of(Viewpoint), np.float32),
            background=np.empty(3, np.float32),
            table=table,
            splats=splats,
            visible=self._buffer("visible", (blocks,), np.int64),
            first_slots=self._buffer("first_slots", (blocks * LANES,), np.int64),
            block_slots=self._buffer("block_slots", (blocks,), np.int64),
            tallies=self._buffer("tallies", (chunks, tiles + 1), np.int64),
            tile_starts=np.empty(tiles + 1, np.int64),
            tile_order=np.empty(tiles, np.int64),
            **self._pair_buffers(0),
            image=self._buffer("image", image_shape),
            d_image=self._buffer("d_image", image_shape),
            scratch=self._buffer("scratch", (MAX_WORKERS, SCRATCH_FLOATS)),
            counters=self._buffer("counters", (MAX_WORKERS, binning.PASSES * binning.MAX_BUCKETS), np.int64),
        )

    def _pair_buffers(self, pairs: int) -> dict[str, Array]:
        unsorted = self._buffer("unsorted", (pairs,), np.int64)
        return {
            "unsorted": unsorted,
            "pairs": self._buffer("pairs", (pairs,), np.int64),
            "masks": unsorted,  # free again once it is sorted
            "moments": self._buffer("moments", (pairs, LANES)),
        }
