"""Photograph the toy train, and save the result as a capture."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from nsss.cores import thread_count
from nsss.errors import NsssError
from nsss.sample.folder import fill, holds_sample

MIN_VIEWS, MIN_SIDE = 2, 8
MAX_THREADS = 8  # past this, the NumPy parts only queue for the interpreter


def write_sample(folder: str | os.PathLike[str], views: int = 64, size: tuple[int, int] = (480, 360)) -> bool:
    """Write `views` photos of `size` (width, height) with their COLMAP model.

    Returns False if that sample was there already. A folder that holds anything else is refused.
    """
    width, height = size
    title = f"toy train, {views} views of {width}x{height}"
    if views < MIN_VIEWS or min(size) < MIN_SIDE:
        raise NsssError(
            f"A sample needs {MIN_VIEWS} or more views of {MIN_SIDE} or more pixels a side: {title}."
        )
    if holds_sample(Path(folder), title):
        return False
    fill(Path(folder), title, _capture_files(views, width, height))
    return True


def _capture_files(views: int, width: int, height: int) -> dict[str, bytes]:
    # Imported here, so that finding the sample in place does not wait for Numba and SciPy.
    from nsss.files.jpeg_png import encoded
    from nsss.sample.colmap import model_files, photo_name
    from nsss.sample.diorama import Diorama
    from nsss.sample.photograph import finest_detail, orbit, photograph
    from nsss.sample.points import find_points

    cameras = orbit(views, width, height)
    with ThreadPoolExecutor(thread_count(MAX_THREADS)) as pool:
        diorama = Diorama.build(finest_detail(cameras[0]), pool)
        photos = list(pool.map(partial(photograph, diorama), cameras))
        points = pool.submit(find_points, diorama, cameras, photos)
        pngs = pool.map(partial(encoded, kind="PNG", compress_level=2), photos)
        files = {f"images/{photo_name(view)}": png for view, png in enumerate(pngs)}
    # The model comes last, so that an unfinished folder is no capture.
    return files | {f"sparse/0/{name}": text for name, text in model_files(cameras, points.result()).items()}
