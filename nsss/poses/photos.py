"""Copy photos into the new capture: upright, in a format that every tool reads, and without their tags."""

import io
import logging
import posixpath
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from nsss.capture import pictures
from nsss.capture.companions import white_is_ignored
from nsss.capture.disk import folded
from nsss.capture.lens import same_shape, spelled
from nsss.capture.wording import refusal
from nsss.cores import thread_count
from nsss.errors import NsssError
from nsss.poses import panorama
from nsss.poses.exif import lens_of
from nsss.poses.heif import HEIC_SUFFIXES, open_photo
from nsss.poses.jpeg import without_metadata
from nsss.poses.source import Source
from nsss.poses.still import JPEG_QUALITY, MIN_SIDE, OnProgress, Still

JPEG_SUFFIXES = {".jpg", ".jpeg"}
MAX_THREADS = 8  # each holds a whole photo


def copy_photos(source: Source, capture: Path, on_progress: OnProgress) -> tuple[list[Still], list[str]]:
    """The photos that were copied, and the names of those that could not be read."""
    names = new_names([source.name_of(photo) for photo in source.photos])
    stills, unreadable = [], []
    pool = ThreadPoolExecutor(thread_count(MAX_THREADS))
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about damaged tags
        try:
            jobs = [
                pool.submit(_copy, photo, source.masks.get(photo), capture, name)
                for photo, name in zip(source.photos, names, strict=True)
            ]
            for done, (photo, job) in enumerate(zip(source.photos, jobs, strict=True)):
                on_progress("Reading photos", done, len(jobs))
                try:
                    stills.append(job.result())
                except _Unreadable as error:
                    logging.getLogger(__name__).warning("skipped %s", error)
                    unreadable.append(source.name_of(photo))
        finally:
            pool.shutdown(cancel_futures=True)
    return stills, unreadable


def new_names(names: list[str]) -> list[str]:
    """Each name as printable text that ends as a JPEG or a PNG, and differs from the others in any case."""
    taken: set[str] = set()
    chosen = []
    for name in names:
        stem, suffix = posixpath.splitext(plain_name(name))
        if suffix.lower() not in {*JPEG_SUFFIXES, ".png"}:
            suffix = ".jpg" if suffix.lower() in {*HEIC_SUFFIXES, ".jfif"} else ".png"
        while folded(stem + suffix) in taken:
            stem += "_"
        taken.add(folded(stem + suffix))
        chosen.append(stem + suffix)
    return chosen


def plain_name(name: str) -> str:
    """A model's names are UTF-8, and other tools read a backslash as a folder's end."""
    return "".join(letter if letter.isprintable() and letter != "\\" else "_" for letter in name)


class _Unreadable(NsssError):
    """A photo that the others can do without."""


def _copy(path: Path, mask: Path | None, capture: Path, name: str) -> Still:
    try:
        with open_photo(path) as image:
            if min(image.size) < MIN_SIDE:
                raise refusal(path, f"is only {spelled(image.size)}.")
            (camera, focal), turn = lens_of(image), pictures.exif_turn(image)
            stored = pictures.stored_size(path) if image.format == "TIFF" else image.size
            data = _encoded(image, path, turn, as_jpeg=not name.lower().endswith(".png"))
            if panorama.is_panorama(image):
                raise panorama.panorama_refusal(path)
    except NsssError as error:
        raise _Unreadable(str(error)) from None
    width, height = stored[::-1] if turn in pictures.SIDEWAYS else stored
    _new_file(capture / "images" / name).write_bytes(data)
    if mask:
        _upright_mask(mask, turn, (width, height)).save(_new_file(capture / "masks" / f"{name}.png"))
    if focal is None:  # a folder is then the only sign of another camera
        camera += posixpath.dirname(name)
    return Still(name, width, height, camera, focal, f"{name}.png" if mask else None)


def _encoded(image: Image.Image, path: Path, turn: pictures.Turn | None, *, as_jpeg: bool) -> bytes:
    if as_jpeg and turn is None and image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"):
        # Decoding it small is the quickest way to find damage. A panorama's seam needs some more.
        image.draft(None, panorama.SIZE if panorama.could_be_360(*image.size) else (1, 1))
        image.load()
        return without_metadata(path.read_bytes())
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA") else None
    colour = pictures.as_colour(pictures.decoded(image, turn))
    colour.info.clear()
    file = io.BytesIO()  # not through imageio, which would copy the photo to an array and back
    if as_jpeg:
        colour = Image.merge("RGB", colour.split()[:3])
        colour.save(file, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4", icc_profile=profile)
    else:
        colour = colour.convert("RGBA") if colour.mode == "RGBa" else colour
        colour.save(file, "PNG", compress_level=1, icc_profile=profile)
    return file.getvalue()


def _upright_mask(path: Path, turn: pictures.Turn | None, size: tuple[int, int]) -> Image.Image:
    """As in any capture, a mask is for the stored pixels, unless only the turned photo fits it."""
    shape = pictures.stored_size(path)
    is_upright = turn in pictures.SIDEWAYS and same_shape(shape, size) and size[0] != size[1]
    mask = Image.fromarray(~pictures.read_ignored(path, None if is_upright else turn, white_is_ignored(path)))
    if not same_shape(mask.size, size):
        raise refusal(
            path, f"is {spelled(shape)}, but its photo is {spelled(size)}. Give it the photo's shape."
        )
    return mask


def _new_file(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
