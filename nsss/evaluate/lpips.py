"""LPIPS-VGG (Zhang et al., 2018): how far apart two pictures are in the features of VGG16."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from nsss.cpu.launch import worker_count
from nsss.evaluate.convolution import Convolution, pooled
from nsss.evaluate.lpips_weights import Stage
from nsss.parameters import Array, on_host
from nsss.photo import Photo

# What black and white become. LPIPS was calibrated on the first; the SSS and 3DGS papers feed it the second.
INPUT_RANGES = {"standard": (-1, 1), "paper": (0, 1)}
SHIFT, SCALE = np.array([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]], np.float32)
MIN_SIDE = 16  # four poolings leave one pixel of it
BAND_PIXELS = 2**18
MAX_THREADS = 16  # each holds bands of its own


class Lpips:
    def __init__(self, weights: list[Stage], input_range: tuple[int, int], xp: ModuleType) -> None:
        self._xp, self._input_range = xp, input_range
        self._stages = [
            ([Convolution(*layer, xp) for layer in stage.convolutions], xp.asarray(stage.linear))
            for stage in weights
        ]

    def __call__(self, render: np.ndarray, photo: Photo) -> float:
        """Of an 8-bit render and an opaque photo. Masked pixels are black in both, and weigh nothing."""
        distances: list[list[np.ndarray]] = [[] for _ in self._stages]
        bands = self._bands(render, photo)
        for (layers, linear), found in zip(self._stages, distances, strict=True):
            for layer in layers:
                bands = layer(bands)
            bands = pooled(self._measured(bands, linear, found), self._xp)
        for _ in bands:  # draws the pictures through every layer
            pass

        total, counted = 0.0, photo.mask.astype(np.uint16)  # how many pixels count under each feature
        for found in distances:
            total += np.sum(np.concatenate(found) * counted, dtype=float) / max(counted.sum(), 1)
            rows = counted[:-1:2] + counted[1::2]
            counted = rows[:, :-1:2] + rows[:, 1::2]
        return float(total)

    @contextmanager
    def measuring(self, count: int, results: list[float]) -> Iterator[Callable[[np.ndarray, Photo], None]]:
        """Yields a function that takes up to `count` pairs. When the block ends, `results` has each score.

        A CPU gives each core a pair of its own, which scales better than sharing small matrix products.
        """
        if self._xp is not np:
            yield lambda render, photo: results.append(self(render, photo))
            return
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

        threads = max(min(worker_count(), count, MAX_THREADS), 1)
        tasks: list[Future[float]] = []

        def submit(render: np.ndarray, photo: Photo) -> None:
            if len(tasks) >= threads:
                tasks[-threads].result()  # or pictures would pile up
            tasks.append(pool.submit(self, render, photo))

        with threadpool_limits(worker_count() // threads, "blas"), ThreadPoolExecutor(threads) as pool:
            yield submit
            results += [task.result() for task in tasks]

    def _bands(self, render: np.ndarray, photo: Photo) -> Iterator[Array]:
        (black, white), rows = self._input_range, max(BAND_PIXELS // render.shape[1], 1)
        for top in range(0, len(render), rows):
            part = Photo(photo.texels[top : top + rows])
            pair = np.stack([render[top : top + rows] * part.mask[..., None], part.texels[..., :3]], axis=1)
            yield self._xp.asarray((pair * np.float32((white - black) / 255) + (black - SHIFT)) / SCALE)

    def _measured(self, bands: Iterator[Array], linear: Array, found: list[np.ndarray]) -> Iterator[Array]:
        """Pass the bands on, and note the distance between the two pictures' features at each pixel."""
        xp, ones = self._xp, self._xp.ones_like(linear)
        for band in bands:
            units = xp.square(band)
            xp.multiply(band, 1 / (xp.sqrt(units @ ones)[..., None] + 1e-10), out=units)
            differences = units[:, 0] - units[:, 1]
            found.append(on_host(xp.square(differences, out=differences) @ linear))
            yield band
