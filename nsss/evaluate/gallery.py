"""The views that score worst, kept as small pictures while a model is scored."""

import base64
import bisect
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from nsss.evaluate.scores import ViewScore
from nsss.files.jpeg_png import encoded
from nsss.photo import Photo

MAX_VIEWS, MAX_SIDE = 12, 800
ERROR_COLOURS = [(0, 0, 8), (75, 20, 110), (190, 55, 80), (250, 145, 20), (255, 255, 190)]
MAX_ERROR = 64  # in 8-bit levels. The scale is fixed, so that views and runs can be compared


class Exhibit(NamedTuple):
    score: ViewScore
    photo: Image.Image
    render: Image.Image
    error: Image.Image  # the mean absolute difference over the channels, in colour


class Gallery:
    def __init__(self) -> None:
        self.exhibits: list[Exhibit] = []  # the lowest PSNR first

    def offer(self, score: ViewScore, render: np.ndarray, photo: Photo) -> None:
        place = bisect.bisect(self.exhibits, score.psnr, key=lambda exhibit: exhibit.score.psnr)
        if place < MAX_VIEWS:
            self.exhibits.insert(place, _exhibit(score, render, photo))
            del self.exhibits[MAX_VIEWS:]


def _exhibit(score: ViewScore, render: np.ndarray, photo: Photo) -> Exhibit:
    taken, drawn = Image.fromarray(photo.texels).convert("RGB"), Image.fromarray(render)
    if photo.counted_pixels < render.size // 3:
        drawn.paste(0, mask=Image.fromarray(~photo.mask))  # as in the photo
    error = ImageChops.difference(taken, drawn).convert("L", (1 / 3, 1 / 3, 1 / 3, 0))
    for picture in taken, drawn, error:  # only now, or fine errors would cancel
        picture.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BOX, reducing_gap=1)
    stops = np.linspace(0, MAX_ERROR, len(ERROR_COLOURS))
    palette = np.stack([np.interp(range(256), stops, channel) for channel in np.transpose(ERROR_COLOURS)], 1)
    error.putpalette(palette.astype(np.uint8).tobytes())
    return Exhibit(score, taken, drawn, error)


def data_url(picture: Image.Image) -> str:
    jpeg = encoded(np.asarray(picture.convert("RGB")), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
