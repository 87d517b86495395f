"""The stages of a step on the CPU. The same inputs give the same bytes, whatever the number of threads."""

from types import ModuleType

import numpy as np
import psutil

from nsss.autodiff.projection import Viewpoint
from nsss.cpu import binning, blend, blend_backward, project, update
from nsss.cpu.buffers import Buffers, aligned_zeros
from nsss.cpu.frame import PATCHES, TILE, Frame
from nsss.cpu.launch import MAX_WORKERS, worker_count
from nsss.cpu.loss import mean_loss
from nsss.parameters import Array, Colour, on_host
from nsss.photo import Photo
from nsss.primitives import LANES, flatten, size_of
from nsss.stages.table import Tables, blocks_for
from nsss.stages.update import StepSettings

MIN_CHUNKS, CHUNKS_PER_WORKER = 24, 4  # more would balance the cores better, and cost `lay_out` more
SCRATCH_FLOATS = PATCHES * blend_backward.FIELDS * LANES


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
        needs = int(count), int(view.pinhole.x.size), int(view.pinhole.y.size), worker_count()
        if needs != self._fitted or table is not self._frame.table:
            self._frame, self._fitted = self._new_frame(table, *needs), needs
        self._frame.viewpoint[:] = flatten(view)
        project.project(len(self._frame.tallies), self._frame)

    def bin(self) -> None:
        binning.lay_out(1, self._frame)
        if (pairs := int(self._frame.tile_starts[-1])) > len(self._frame.pairs):
            self._frame = self._frame._replace(**self._pair_buffers(0))  # lets go of the old ones
            self._frame = self._frame._replace(**self._pair_buffers(pairs + pairs // 16))
        binning.scatter(len(self._frame.tallies), self._frame)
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
        update.project_backward(len(self._frame.tallies), (self._frame, gradients))
        return gradients

    def update(self, tables: Tables, settings: StepSettings, step: int, seed: int) -> None:
        job = self._frame, tables, np.array(flatten(settings), np.float32), (step, seed)
        update.update(len(self._frame.tallies), job)
        block, lane = divmod(self._frame.components, LANES)
        for table in tables if lane else ():
            table[block, :, lane:] = 0

    def _new_frame(self, table: Array, count: int, width: int, height: int, workers: int) -> Frame:
        """Memory that a stage never touches costs nothing, so drawing does not pay for the backward pass."""
        across, down, blocks = -(-width // TILE), -(-height // TILE), blocks_for(count)
        chunks, tiles, image_shape = (
            max(MIN_CHUNKS, workers * CHUNKS_PER_WORKER),
            across * down,
            (3, down * TILE, across * TILE),
        )
        return Frame(
            components=count,
            width=width,
            height=height,
            tiles_across=across,
            chunk_blocks=-(-blocks // chunks),
            viewpoint=np.empty(size_of(Viewpoint), np.float32),
            background=np.empty(3, np.float32),
            table=table,
            splats=self._buffer("splats", (blocks * LANES, LANES)),
            visible=self._buffer("visible", (blocks,), np.int64),
            first_slots=self._buffer("first_slots", (blocks * LANES,), np.int64),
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
