"""Save a model's renders as PNG files."""

import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from nsss.capture import View
from nsss.evaluate.metrics import to_8_bit
from nsss.files.atomic import replacing
from nsss.model import Mixture
from nsss.rendering import Renderer

SOFTWARE = "nsss"  # in each picture's metadata, so that a render can be told from a photo


def is_render(path: Path) -> bool:
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return picture.info.get("Software") == SOFTWARE
    except (OSError, SyntaxError, ValueError):  # Pillow's ways to say that it is no PNG
        return False


def save_renders(model: Mixture, views: Iterable[View], folder: Path, device: str | None = None) -> None:
    """Compressing a picture takes longer than drawing it, so other threads do that meanwhile."""
    renderer, workers = Renderer(model, device), min(os.cpu_count() or 1, 16)
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for view in views:
            pending.append(pool.submit(_save, to_8_bit(renderer(view.camera)), folder / view.output_name))
            if len(pending) > 2 * workers:
                pending.popleft().result()
        for task in pending:
            task.result()


def _save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", SOFTWARE)
    with replacing(path) as file:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1, pnginfo=metadata)
