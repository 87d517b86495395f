"""One posed photo, and the way from its file to the pixels that training reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nsss.camera import Camera
from nsss.capture.lens import Lens, spelled
from nsss.capture.listing import Role
from nsss.capture.pictures import Turn, read_colour, read_ignored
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


@dataclass(frozen=True, eq=False)
class View:
    name: str  # the photo's path from the photo folder: the view's identity
    output_name: str  # where a render of it goes: relative, ending in .png, unique within the capture
    camera: Camera  # a pinhole of exactly the size of photo()
    lens: Lens  # as the photo was taken, at its file's size
    file: PictureFile
    mask_file: PictureFile | None = None
    role: Role = "train"  # what the capture's files say; Capture.train and Capture.test have the last word
    gain: tuple[float, ...] | None = (
        None  # the exposure that a run found for each channel, which photo() undoes
    )

    def shrunk(self, max_size: int | None) -> "View":
        """The view with its longer side at most `max_size`, starting again from the file's size."""
        full = replace(self.lens.pinhole, rotation=self.camera.rotation, translation=self.camera.translation)
        return replace(self, camera=full.shrunk(max_size))

    def photo(self) -> Photo:
        """Decode, undistort and shrink the photo. Nothing is kept, and no file stays open."""
        picture = self._decoded()
        size = self.camera.width, self.camera.height
        if not self.lens.is_pinhole:
            working = self.lens.pinhole.shrunk(OVERSAMPLING * max(size))
            lens = self.lens.resized((working.width, working.height))
            picture = undistorted(shrunk(picture, lens.size), lens)
        return _packed(shrunk(picture, size), self.gain)

    def _decoded(self) -> Picture:
        colour = read_colour(self.file.path, self.file.turn)
        if colour.size != self.lens.size:
            sizes = (
                f"was {spelled(self.lens.size)} when the capture was read, and is now {spelled(colour.size)}"
            )
            raise refusal(self.file.path, f"{sizes}. Start again once the photos have stopped changing.")
        if self.mask_file is None:
            return Picture(colour, None)
        return Picture(
            colour, resized_mask(read_ignored(self.mask_file.path, self.mask_file.turn), colour.size)
        )


def _packed(picture: Picture, gain: tuple[float, ...] | None) -> Photo:
    colour = picture.colour
    if gain:
        levels = np.arange(256) / np.array([*gain, 1.0])[: len(colour.getbands()), None]
        colour = colour.point(np.rint(levels.clip(0, 255)).astype(int).ravel().tolist())
    pixels = np.asarray(colour)
    mask = None if picture.ignored is None else ~picture.ignored
    if picture.colour.mode == "RGB":
        return Photo.of(pixels, mask=mask)
    # Resampling overshoots at edges, and premultiplied colour cannot exceed its alpha.
    return Photo.of(np.minimum(pixels[..., :3], pixels[..., 3:]), pixels[..., 3], mask)


def load_photos(views: Sequence[View]) -> list[Photo]:
    """Every view's photo, decoded on all cores."""
    largest = max((view.lens.width * view.lens.height for view in views), default=1)
    with ThreadPoolExecutor(thread_count(PIXELS_IN_FLIGHT // largest)) as pool:
        return list(pool.map(View.photo, views))
