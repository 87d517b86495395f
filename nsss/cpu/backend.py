"""The stages of a step on the CPU. The same inputs give the same bytes, whatever the number of threads."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np
import psutil

from nsss.autodiff.compositing import GradientSums
from nsss.autodiff.loss import LossWeights
from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cpu import intersection, project, rasterise, rasterise_backward, shard, update
from nsss.cpu.buffers import Buffers, aligned_zeros
from nsss.cpu.launch import MAX_WORKERS
from nsss.cpu.loss import mean_loss
from nsss.cpu.update import Adjoint
from nsss.cpu.workspace import PATCHES, SLOT_FLOATS, SPLAT_FLOATS, TILE, Visibility, Workspace, chunk_count
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.primitives import LANES, flatten, size_of
from nsss.stages.projection import VIEW_FLOATS
from nsss.stages.table import COLUMNS, Tables, blocks_for
from nsss.stages.update import StepSettings

NO_TABLE, NO_ROWS = np.empty((0, COLUMNS, LANES), np.float32), np.empty((0, SPLAT_FLOATS), np.float32)
SENT_SUMS = size_of(GradientSums)


class CpuBackend:
    """See `nsss.stages.backend.Sharding`."""

    name, padding = "cpu", TILE
    xp: ModuleType = np

    def __init__(self, variant: Variant) -> None:
        self.variant = replace(variant, sharded=False)  # these kernels take any number of views
        self._buffer = Buffers()
        patch_floats = len(flatten(rasterise_backward.layout(variant))) * LANES
        self._scratch = aligned_zeros((MAX_WORKERS, max(PATCHES * patch_floats, update.SCRATCH_FLOATS)))
        self._work: Workspace
        self._fitted: tuple[int, ...] = ()  # what the workspace was made for

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return aligned_zeros(shape)

    def free_bytes(self) -> int:
        return int(psutil.virtual_memory().available)

    def project(self, table: Array, count: int, views: Sequence[Viewpoint]) -> Workspace:
        (view,) = views
        # Python runs on one core while the others wait, so an ordinary step reuses the last one's workspace.
        needs = int(count), int(view.pinhole.x.size), int(view.pinhole.y.size), chunk_count()
        if needs != self._fitted or table is not self._work.table:
            splats = self._buffer("splats", (blocks_for(count) * LANES, SPLAT_FLOATS))
            self._work, self._fitted = self._new_workspace(table, splats, *needs), needs
        self._work.viewpoint[:] = flatten(view)
        project.project(self._work.chunks, self._work, self.variant.projection)
        return self._work

    def rasterise(self, work: Workspace, background: Colour) -> Workspace:
        work = self._work = self.intersect_tiles(work)
        work.background[:] = background
        rasterise.rasterise(len(work.tile_order), work, self.variant.rasterisation)
        return work

    def intersect_tiles(self, work: Workspace) -> Workspace:
        intersection.lay_out(1, work)
        if (pairs := int(work.tile_starts[-1])) > len(work.pairs):
            work = work._replace(**self._pair_buffers(pairs + pairs // 16))
        intersection.scatter(work.chunks, work)
        intersection.sort(len(work.tile_order), work)
        return work

    def loss(
        self, planes: Array, photo: Photo, background: Colour, weights: LossWeights, sums: Array
    ) -> Array:
        d_planes = self._buffer("d_planes", planes.shape)
        sums[0] += mean_loss(planes, d_planes, photo, np.array(background, np.float32), weights, self._buffer)
        return d_planes

    def rasterise_backward(self, work: Workspace, d_planes: Array) -> Visibility:
        job = work, d_planes
        rasterise_backward.rasterise_backward(len(work.tile_order), job, self.variant.rasterisation)
        per_view = work.viewpoint[None], work.visible[None], work.block_slots[None]
        return Visibility(work.components, work.chunks, work.table, *per_view, work.sums, work.splats)

    def project_backward(self, seen: Visibility) -> tuple[Array, Array]:
        job, gradients = self._adjoint(seen), aligned_zeros(seen.table.shape)
        update.project_backward(seen.chunks, (job, gradients), self.variant)
        return gradients, self._d_views(job)

    def update(self, seen: Visibility, tables: Tables, settings: StepSettings, step: int, seed: int) -> Array:
        job, numbers = self._adjoint(seen), np.array(flatten(settings), np.float32)
        update.update(seen.chunks, (job, tables, numbers, (step, seed)), self.variant)
        block, lane = divmod(seen.components, LANES)
        for table in tables if lane else ():
            table[block, :, lane:] = 0
        return self._d_views(job)

    def pack(
        self, table: Array, count: int, views: Sequence[Viewpoint]
    ) -> tuple[Array, list[int], Visibility]:
        shape, viewpoints = (len(views), blocks_for(count)), np.array(list(map(flatten, views)), np.float32)
        visible, slots = (self._buffer(name, shape, np.int64) for name in ("packed", "packed_slots"))
        seen = Visibility(count, chunk_count(), table, viewpoints, visible, slots, NO_ROWS, NO_ROWS)
        shard.find_visible(seen.chunks, seen, self.variant.projection)
        counts = np.bitwise_count(visible).astype(np.int64)
        np.subtract(counts.cumsum().reshape(shape), counts, out=slots)
        totals = counts.sum(axis=1).tolist()
        rows = self._buffer("outgoing", (sum(totals), SPLAT_FLOATS))
        shard.pack(seen.chunks, (seen, rows, self._scratch), self.variant.projection)
        # Being shorter than the splats, the sums leave room to read a whole vector from their last row.
        return rows, totals, seen._replace(sums=self._buffer("outgoing", (len(rows), SENT_SUMS)))

    def adopt(self, rows: Array, view: Viewpoint) -> Workspace:
        size, self._fitted = (int(view.pinhole.x.size), int(view.pinhole.y.size)), ()
        work = self._new_workspace(NO_TABLE, rows, len(rows), *size, chunk_count())
        shard.adopt(work.chunks, work)
        return work

    def sum_rows(self, seen: Visibility) -> Array:
        rows = self._buffer("sum_rows", (seen.components, SENT_SUMS))
        shard.sum_slots(seen.chunks, (seen, rows, self._scratch))
        return rows

    def _adjoint(self, seen: Visibility) -> Adjoint:
        d_views = self._buffer("d_views", (*seen.visible.shape, LANES))
        if self.variant.view_gradients:
            d_views.fill(0)
        return Adjoint(seen, d_views, self._scratch)

    def _d_views(self, job: Adjoint) -> Array:
        """Blocks are summed in a fixed order, whichever core did them."""
        return np.einsum("vbn->vn", job.d_views)[:, :VIEW_FLOATS] if self.variant.view_gradients else None

    def _new_workspace(
        self, table: Array, splats: Array, count: int, width: int, height: int, chunks: int
    ) -> Workspace:
        """Memory that a stage never touches costs nothing, so drawing does not pay for the backward pass."""
        across, down, blocks = -(-width // TILE), -(-height // TILE), blocks_for(count)
        tiles, buckets = across * down, intersection.PASSES * intersection.MAX_BUCKETS
        return Workspace(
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
            planes=self._buffer("planes", (len(self.variant.channels), down * TILE, across * TILE)),
            scratch=self._scratch,
            counters=self._buffer("counters", (MAX_WORKERS, buckets), np.int64),
        )

    def _pair_buffers(self, pairs: int) -> dict[str, Array]:
        unsorted = self._buffer("unsorted", (pairs,), np.int64)
        return {
            "unsorted": unsorted,
            "pairs": self._buffer("pairs", (pairs,), np.int64),
            "masks": unsorted,  # free again once it is sorted
            "sums": self._buffer("sums", (pairs, SLOT_FLOATS)),
        }
