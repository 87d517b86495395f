"""Save renders as PNG files or as a video, compressing each while the next is drawn."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from nsss.cores import thread_count
from nsss.files.atomic import put_in_place, replacing

# A picture's metadata, so that a render can be told from a photo, and a video's frame from a photo's view.
RENDER = {"Software": "nsss"}
FRAME = RENDER | {"Comment": "frame"}
FRAME_NAMES = "[0-9]" * 5 + ".png"
DRAFT = ".{}.nsss-draft"
WORKERS = thread_count(16)


def is_render(path: Path, marks: dict[str, str] = RENDER) -> bool:
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return marks.items() <= picture.info.items()
    except (OSError, SyntaxError, ValueError):  # Pillow's ways to say that it is no PNG
        return False


def frame_path(folder: Path, index: int) -> Path:
    return folder / f"{index:05}.png"


def save_pictures(pictures: Iterable[np.ndarray], paths: Sequence[Path]) -> None:
    """Each picture is (height, width, 3) uint8."""
    _save_together(zip(pictures, paths, strict=True), RENDER, earlier=[])


def save_frames(pictures: Iterable[np.ndarray], folder: Path) -> None:
    """What is left of a longer video goes, so that the folder never holds a mixture of two."""
    for abandoned in list(folder.glob(DRAFT.format(FRAME_NAMES))):  # by a render that was killed
        abandoned.unlink()
    earlier = [path for path in folder.glob(FRAME_NAMES) if is_render(path, FRAME)]
    _save_together(((picture, frame_path(folder, i)) for i, picture in enumerate(pictures)), FRAME, earlier)


def save_video(pictures: Iterable[np.ndarray], path: Path, width: int, height: int, fps: float) -> None:
    """Needs the video extra."""
    from nsss.files.video import writing_video

    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_video(path, width, height, fps) as add:
        _run_behind((partial(add, picture) for picture in pictures), workers=1)


def _save_together(
    pictures: Iterable[tuple[np.ndarray, Path]], marks: dict[str, str], earlier: list[Path]
) -> None:
    """Nothing is replaced or removed until every picture is on disk, under a hidden name."""
    drafts: dict[Path, Path] = {}

    def drafting() -> Iterator[Callable[[], None]]:
        for picture, path in pictures:
            drafts[path] = path.with_name(DRAFT.format(path.name))
            yield partial(_save, picture, drafts[path], marks)

    def publish() -> None:
        for path, draft in drafts.items():
            put_in_place(draft, path)
        for path in set(earlier) - drafts.keys():
            path.unlink(missing_ok=True)

    try:
        _run_behind(drafting(), workers=WORKERS)
        _run_behind([publish], workers=1)  # Ctrl-C stops only the main thread, so not this halfway
    except BaseException as error:
        for path, draft in drafts.items():
            with suppress(OSError):  # the first error is the one to report
                draft.unlink()
            if isinstance(error, OSError) and error.filename == str(draft):
                error.filename = str(path)
        raise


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
    # Run-length coding is quicker and smaller, and imageio's PNG plugin cannot ask for it.
    with replacing(path) as file:
        Image.fromarray(pixels).save(
            file, "PNG", compress_level=1, compress_type=zlib.Z_RLE, pnginfo=metadata
        )
