"""The stages of a step on the CPU. The same inputs give the same bytes, whatever the number of threads."""

from types import ModuleType

import numpy as np
import psutil

from nsss.autodiff.projection import Viewpoint
from nsss.cpu import binning, blend, blend_backward, project, update
from nsss.cpu.buffers import Buffers, aligned_zeros
from nsss.cpu.frame import PATCHES, TILE, Frame
from nsss.cpu.launch import worker_count
from nsss.cpu.loss import mean_loss
from nsss.parameters import Array, Colour, on_host
from nsss.photo import Photo
from nsss.primitives import LANES, flatten
from nsss.stages.table import Tables, blocks_for
from nsss.stages.update import StepSettings

CHUNKS_PER_WORKER = 8


class CpuBackend:
    """See `nsss.stages.backend.Backend`."""

    name = "cpu"
    xp: ModuleType = np

    def __init__(self) -> None:
        self._buffer = Buffers()
        self._losses: list[float] = []
        self._frame: Frame

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return aligned_zeros(shape)

    def free_bytes(self) -> int:
        return int(psutil.virtual_memory().available)

    def project(self, table: Array, count: int, view: Viewpoint) -> None:
        width, height = int(view.pinhole.x.size), int(view.pinhole.y.size)
        across, down = -(-width // TILE), -(-height // TILE)
        workers, blocks = worker_count(), blocks_for(count)
        chunks, image_shape = workers * CHUNKS_PER_WORKER, (3, down * TILE, across * TILE)
        no_pairs = np.empty(0, np.int64)  # until `bin` knows how many there are
        self._frame = Frame(
            components=int(count),
            width=width,
            height=height,
            tiles_across=across,
            chunk_blocks=-(-blocks // chunks),
            viewpoint=np.array(flatten(view), np.float32),
            background=np.zeros(3, np.float32),
            table=table,
            splats=self._buffer("splats", (blocks * LANES, LANES)),
            visible=self._buffer("visible", (blocks,), np.int64),
            first_slots=self._buffer("first_slots", (blocks * LANES,), np.int64),
            tallies=np.zeros((chunks, across * down + 1), np.int64),
            tile_starts=no_pairs,
            tile_order=no_pairs,
            unsorted=no_pairs,
            pairs=no_pairs,
            masks=no_pairs,
            moments=self._buffer("moments", (0, LANES)),
            image=self._buffer("image", image_shape),
            d_image=self._buffer("d_image", image_shape),
            scratch=self._buffer("scratch", (workers, PATCHES * blend_backward.FIELDS * LANES)),
            counters=self._buffer("counters", (workers, binning.PASSES * binning.MAX_BUCKETS), np.int64),
        )
        project.project(chunks, self._frame)

    def bin(self) -> None:
        tallies = self._frame.tallies
        ends = np.cumsum(tallies, axis=0)
        tile_sizes, pairs = ends[-1, :-1], int(ends[-1, -1])
        tile_starts = np.concatenate([[0], np.cumsum(tile_sizes)])
        np.subtract(ends, tallies, out=tallies)
        tallies[:, :-1] += tile_starts[:-1]
        unsorted = self._buffer("unsorted", (pairs,), np.int64)
        self._frame = self._frame._replace(
            tile_starts=tile_starts,
            tile_order=np.argsort(-tile_sizes),
            unsorted=unsorted,
            pairs=self._buffer("pairs", (pairs,), np.int64),
            masks=unsorted,  # free again once it is sorted
        )
        binning.scatter(len(tallies), self._frame)
        binning.sort(len(tile_sizes), self._frame)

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
        self._frame = self._frame._replace(moments=self._buffer("moments", (len(self._frame.pairs), LANES)))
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
