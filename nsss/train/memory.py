"""Refuse a run that cannot fit in memory, before any of it is spent."""

import psutil

from nsss.capture import Capture
from nsss.errors import NsssError
from nsss.stages.backend import Backend
from nsss.stages.table import COLUMNS, TABLE_COLUMNS
from nsss.train.config import Config

TEXEL_BYTES = 4
TABLE_BYTES = 4 * sum(TABLE_COLUMNS)
FRAME_BYTES_PER_COMPONENT = 250  # its splat, and its pairs with two or three tiles
FRAME_BYTES_PER_PIXEL = 80
RESULT_BYTES = 3 * 4 * COLUMNS  # the finished model, its file's rows and its renderer


def check_memory(capture: Capture, config: Config, backend: Backend) -> None:
    pixels = [view.camera.width * view.camera.height for view in capture.train]
    photos = TEXEL_BYTES * sum(pixels)
    training = (
        config.components * (TABLE_BYTES + FRAME_BYTES_PER_COMPONENT) + max(pixels) * FRAME_BYTES_PER_PIXEL
    )
    if backend.name == "cuda" and training > backend.free_bytes():
        raise NsssError(
            f"{config.components:,} components need about {_size(training)} on the GPU, which has "
            f"{_size(backend.free_bytes())} free. Lower --components or --max-size."
        )
    model = max(config.components * RESULT_BYTES, training if backend.name == "cpu" else 0)
    if photos + model > (available := psutil.virtual_memory().available):
        raise NsssError(
            f"This run needs about {_size(photos)} of memory for {len(pixels):,} photos and "
            f"{_size(model)} for {config.components:,} components, and {_size(available)} is free. "
            f"Lower {'--max-size' if photos > model else '--components'}."
        )


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
