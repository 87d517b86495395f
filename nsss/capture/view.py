"""One posed photo, and the way from its file to the pixels that training reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from nsss.camera import Camera
from nsss.capture.lens import Lens, spelled
from nsss.capture.listing import Role
from nsss.capture.naming import output_names
from nsss.capture.pictures import Turn, as_colour, read_colour, read_ignored
from nsss.capture.pixels.resampling import Picture, resized_mask, shrunk, undistorted
from nsss.capture.wording import refusal
from nsss.cores import thread_count
from nsss.photo import Photo

# Undistorting at this many times the final size loses no detail that survives the shrinking.
OVERSAMPLING = 3
PIXELS_IN_FLIGHT = 400_000_000  # being decoded at once, on all threads together


@dataclass(frozen=True)
class PictureFile:
    path: Path
    turn: Turn | None = None  # what brings its pixels into the camera's orientation
    alpha_file: Path | None = None  # of a photo whose alpha is stored apart
    white_is_ignored: bool = False  # of a mask

    def open(self) -> BufferedReader:
        return self.path.open("rb")

    def colour(self) -> Image.Image:
        return read_colour(self.path, self.turn, self.alpha_file)

    def ignored(self) -> np.ndarray:
        return read_ignored(self.path, self.turn, self.white_is_ignored)


@dataclass(frozen=True, eq=False)
class PictureArray:
    """A picture that was given in memory, in place of a PictureFile."""

    array: np.ndarray  # uint8 RGB or premultiplied RGBA; for a mask, True where pixels count
    turn: None = None

    @property
    def path(self) -> Path:
        raise FileNotFoundError("a view that was made of an array has no file")

    def open(self) -> BufferedReader:
        """Bytes that stand for the picture, as a file's do."""
        return BufferedReader(BytesIO(self.array.tobytes()))

    def colour(self) -> Image.Image:
        height, width, channels = self.array.shape
        return Image.frombytes("RGB" if channels == 3 else "RGBa", (width, height), self.array.tobytes())

    def ignored(self) -> np.ndarray:
        return ~self.array


@dataclass(frozen=True, eq=False)
class View:
    name: str  # the view's identity: the photo's path from the photo folder, or its file's name if outside
    output_name: str  # where a render of it goes: relative, ending in .png, unique within the capture
    camera: Camera  # a pinhole of exactly the size of photo()
    lens: Lens  # as the photo was taken, at its file's size
    file: PictureFile | PictureArray
    mask_file: PictureFile | PictureArray | None = None
    role: Role = "train"  # what the capture's files say; Capture.train and Capture.test have the last word
    gain: tuple[float, ...] | None = None  # the photo's red, green and blue over the model's, as a run found

    @classmethod
    def of(cls, name: str, camera: Camera, pixels: np.ndarray, mask: np.ndarray | None = None) -> "View":
        """A view of one's own: (height, width, 3) RGB or (height, width, 4) RGBA, as uint8 or from 0 to 1.

        `mask` is (height, width), and True where pixels count.
        """
        pixels, shape = np.asarray(pixels), (camera.height, camera.width)
        if pixels.shape not in [(*shape, 3), (*shape, 4)]:
            raise refusal(name, f"expected RGB or RGBA pixels of its camera's {shape}, found {pixels.shape}.")
        if mask is not None and np.shape(mask) != shape:
            raise refusal(name, f"expected a mask of its camera's {shape}, found {np.shape(mask)}.")
        if pixels.dtype.kind == "f" and (abs(pixels - 0.5) < 2).all():  # renders overshoot a little
            pixels = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
        if pixels.dtype != np.uint8:
            raise refusal(
                name, f"expected uint8 pixels or floats from 0 to 1, found other {pixels.dtype} values."
            )
        lens = Lens("PINHOLE", *shape[::-1], camera.fx, camera.fy, camera.cx, camera.cy).checked(name)
        file = PictureArray(np.asarray(as_colour(Image.fromarray(pixels))))
        mask_file = None if mask is None else PictureArray(np.array(mask, bool))
        return cls(name, output_names([name])[0], camera, lens, file, mask_file)

    def shrunk(self, max_size: int | None) -> "View":
        """The view with its longer side at most `max_size`, starting again from the file's size."""
        full = replace(self.lens.pinhole, rotation=self.camera.rotation, translation=self.camera.translation)
        return replace(self, camera=full.shrunk(max_size))

    def photo(self) -> Photo:
        """Decode, undistort and shrink the photo. Nothing is kept, and no file stays open."""
        size = self.camera.width, self.camera.height
        ignored = resized_mask(self.mask_file.ignored(), self.lens.size) if self.mask_file else None
        picture = Picture(self.file.colour(), ignored)
        if (found := picture.colour.size) != self.lens.size:
            sizes = f"was {spelled(self.lens.size)} when the capture was read, and is now {spelled(found)}"
            raise refusal(self.file.path, f"{sizes}. Start again once the photos have stopped changing.")
        if not self.lens.is_pinhole:
            working = self.lens.pinhole.shrunk(OVERSAMPLING * max(size))
            lens = self.lens.resized((working.width, working.height))
            picture = undistorted(shrunk(picture, lens.size), lens)
        picture = shrunk(picture, size)
        return _packed(np.asarray(picture.colour), picture.ignored)


def _packed(pixels: np.ndarray, ignored: np.ndarray | None) -> Photo:
    colour, mask = pixels[..., :3], None if ignored is None else ~ignored
    if pixels.shape[2] == 3:
        return Photo.of(colour, mask=mask)
    # Resampling overshoots at edges, and premultiplied colour cannot exceed its alpha.
    return Photo.of(np.minimum(colour, pixels[..., 3:]), pixels[..., 3], mask)


def load_photos(views: Sequence[View]) -> list[Photo]:
    """Every view's photo, decoded on all cores."""
    largest = max((view.lens.width * view.lens.height for view in views), default=1)
    with ThreadPoolExecutor(thread_count(PIXELS_IN_FLIGHT // largest)) as pool:
        return list(pool.map(View.photo, views))
