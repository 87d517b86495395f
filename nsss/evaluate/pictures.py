"""Save renders as PNG files or as a video, compressing each while the next is drawn."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from nsss.cores import thread_count
from nsss.files.atomic import replacing

# A picture's metadata, so that a render can be told from a photo, and a video's frame from a photo's view.
RENDER = {"Software": "nsss"}
FRAME = RENDER | {"Comment": "frame"}
WORKERS = thread_count(16)


def is_render(path: Path, marks: dict[str, str] = RENDER) -> bool:
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return marks.items() <= picture.info.items()
    except (OSError, SyntaxError, ValueError):  # Pillow's ways to say that it is no PNG
        return False


def frame_path(folder: Path, index: int) -> Path:
    return folder / f"{index:05}.png"


def save_pictures(pictures: Iterable[np.ndarray], paths: Iterable[Path]) -> None:
    """Each picture is (height, width, 3) uint8."""
    tasks = (partial(_save, picture, path, RENDER) for picture, path in zip(pictures, paths, strict=True))
    _run_behind(tasks, workers=WORKERS)


def save_frames(pictures: Iterable[np.ndarray], folder: Path) -> None:
    """An earlier video's frames go first, so that the folder never holds a mixture of two."""
    for path in list(folder.glob("[0-9]" * 5 + ".png")):
        if is_render(path, FRAME):
            path.unlink()
    tasks = (partial(_save, picture, frame_path(folder, i), FRAME) for i, picture in enumerate(pictures))
    _run_behind(tasks, workers=WORKERS)


def save_video(pictures: Iterable[np.ndarray], path: Path, width: int, height: int, fps: float) -> None:
    """Needs the video extra."""
    from nsss.files.video import writing_video

    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_video(path, width, height, fps) as add:
        _run_behind((partial(add, picture) for picture in pictures), workers=1)


def _run_behind(tasks: Iterable[Callable[[], None]], workers: int) -> None:
    """Other threads run the tasks while this one makes the next few."""
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > 2 * workers:
                pending.popleft().result()
        for future in pending:
            future.result()


def _save(pixels: np.ndarray, path: Path, marks: dict[str, str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = PngImagePlugin.PngInfo()
    for key, text in marks.items():
        metadata.add_text(key, text)
    with replacing(path) as file:
        Image.fromarray(pixels).save(
            file, "PNG", compress_level=1, compress_type=zlib.Z_RLE, pnginfo=metadata
        )
