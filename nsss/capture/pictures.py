"""Picture files: their sizes, and their pixels as 8-bit colour in the order in which they are stored.

This is Pillow's work. imageio's plugin for it would register a HEIF opener for the whole process, and its
older ones decode while they open a file, which is when Pillow's size limit has to be lifted.
"""

import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from nsss.capture.lens import Size, spelled
from nsss.capture.pixels.colour import HLG, PQ, SRGB, light_of, to_srgb
from nsss.capture.wording import refusal, refuse_pointer
from nsss.limits import MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM", "AVIF"]
# Pillow's decoders share no exception type.
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    struct.error,
)
Turn = Image.Transpose
# What shows the stored pixels upright, for each EXIF orientation.
TURNS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}
SIDEWAYS = {Turn.TRANSPOSE, Turn.ROTATE_270, Turn.TRANSVERSE, Turn.ROTATE_90}
UNDO = {Turn.ROTATE_90: Turn.ROTATE_270, Turn.ROTATE_270: Turn.ROTATE_90}  # the others undo themselves
LARGE_PIXELS = 80_000_000  # just below where Pillow starts to warn
TOO_LARGE = (
    f"nsss takes photos of up to {MAX_PHOTO_PIXELS:,} pixels and {MAX_PHOTO_SIDE:,} a side. Shrink it."
)
# An AVIF's primaries and transfer function, which Pillow does not report. The main picture's come first.
NCLX = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL)

_pillows_limit = threading.RLock()


def stored_size(path: Path) -> Size:
    with opened(path) as image:
        return (image.height, image.width) if _turn_on_load(image) in SIDEWAYS else image.size


def sideways_turn(path: Path) -> Turn | None:
    """The turn that the file's EXIF orientation asks for, if it swaps width and height."""
    with opened(path) as image:
        turn = exif_turn(image)
        return turn if turn in SIDEWAYS else None


def read_colour(path: Path, turn: Turn | None, alpha_file: Path | None = None) -> Image.Image:
    """An RGB image or, where there is transparency, an RGBa one: premultiplied."""
    with opened(path) as image:
        colour = as_colour(decoded(image, turn))
    if alpha_file:  # instant-ngp's, whose red channel is the alpha with sRGB's curve
        red = read_colour(alpha_file, turn).getchannel("R").resize(colour.size, Image.Resampling.BILINEAR)
        alpha = red.point(np.rint(255 * light_of(SRGB)[::257]).tolist())
        colour = Image.merge("RGBA", [*colour.split()[:3], alpha]).convert("RGBa")
    return colour


def read_thumbnail(path: Path, turn: Turn | None, side: int) -> np.ndarray:
    """(height, width, 3), at most `side` pixels a side."""
    with opened(path) as image:
        image.draft(None, (side, side))
        colour = as_colour(decoded(image, turn))
    colour = colour.reduce(-(-max(colour.size) // side))
    return np.asarray(colour)[..., :3]


def read_ignored(path: Path, turn: Turn | None, white_is_ignored: bool = False) -> np.ndarray:
    """(height, width), True where a mask is black or transparent, or else where it is not."""
    with opened(path) as image:
        black = 127 if image.format in ("JPEG", "MPO", "AVIF") else 0  # lossy files ring around every edge
        image = decoded(image, turn)
        is_grey = _is_16_bit_grey(image) or (image.mode == "L" and not image.has_transparency_data)
        levels = np.asarray(image if is_grey else as_colour(image))
    if levels.ndim == 3:
        levels = np.maximum(np.maximum(levels[..., 0], levels[..., 1]), levels[..., 2])
    return levels > black if white_is_ignored else levels <= black


@contextmanager
def without_pillows_limit() -> Iterator[None]:
    """For the moment in which Pillow checks a size: its limit would refuse a 200-megapixel phone's photos.

    `opened` applies nsss's own. This can go once Image.open takes a limit for one call.
    """
    with _pillows_limit:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


@contextmanager
def opened(path: Path, formats: list[str] = FORMATS) -> Iterator[Image.Image]:
    """The file with its header read. Whatever goes wrong while it is decoded becomes one message."""
    try:
        with path.open("rb") as file:
            nclx = NCLX.search(file.read(4096))
            with without_pillows_limit():
                image = Image.open(file, formats=formats)
            check_size(path, image.size)
            if image.format == "AVIF" and nclx and nclx[2][0] in (PQ, HLG):
                image.info["hdr"] = nclx[2][0], nclx[1][0]
            if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
                raise refusal(
                    path,
                    "holds signed or 32-bit values, which have no agreed white. Save it as 8 or 16 bits.",
                )
            yield image
    except Image.DecompressionBombError:
        raise refusal(path, f"is too large: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        refuse_pointer(path)
        raise refusal(
            path,
            f"expected a picture ({', '.join(formats)}), found other data. Convert, replace or delete it.",
        ) from None
    except DECODER_ERRORS as error:
        refuse_pointer(path)
        raise refusal(path, f"cannot be read ({error}). Replace or delete it.") from None


def check_size(path: Path, size: Size) -> None:
    if size[0] * size[1] > MAX_PHOTO_PIXELS or max(size) > MAX_PHOTO_SIDE:
        raise refusal(path, f"is {spelled(size)}, and {TOO_LARGE}")


def exif_turn(image: Image.Image) -> Turn | None:
    return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _turn_on_load(image: Image.Image) -> Turn | None:
    """Pillow turns a TIFF upright unasked, and no other kind of file."""
    return exif_turn(image) if image.format == "TIFF" else None


def decoded(image: Image.Image, turn: Turn | None) -> Image.Image:
    unasked = _turn_on_load(image)
    # Some versions of Pillow check a TIFF's size again here.
    is_checked = image.format == "TIFF" and image.width * image.height > LARGE_PIXELS
    with without_pillows_limit() if is_checked else nullcontext():
        image.load()
    if hdr := image.info.get("hdr"):
        image = Image.fromarray(to_srgb(np.asarray(image), *hdr))
    if unasked is not None:
        image = image.transpose(UNDO.get(unasked, unasked))
    return image if turn is None else image.transpose(turn)


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def as_colour(image: Image.Image) -> Image.Image:
    if _is_16_bit_grey(image):  # which convert() would clip to white
        levels = np.asarray(image)
        grey = np.rint(levels / np.float32(257)).astype(np.uint8)
        if "transparency" in image.info:
            grey = np.dstack([grey, (levels != image.info["transparency"]) * np.uint8(255)])
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        return image.convert("RGBA").convert("RGBa")
    return image.convert("RGB")
