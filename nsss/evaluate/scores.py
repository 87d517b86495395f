"""Score a model on views: 8-bit renders, one score per picture, then the mean."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from nsss.capture import View, load_photos
from nsss.errors import NsssError
from nsss.evaluate.metrics import psnr, ssim, to_8_bit
from nsss.model import Mixture
from nsss.parameters import Array, Colour
from nsss.photo import Photo
from nsss.rendering import Renderer

PHOTOS_AT_ONCE = 32


@dataclass(frozen=True)
class ViewScore:
    name: str
    psnr: float
    ssim: float


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    components: int
    views: list[ViewScore]

    def as_json(self, **more: object) -> str:
        return json.dumps(asdict(self) | more, indent=2, allow_nan=False)


def score_image(name: str, image: Array, photo: Photo, background: Colour) -> ViewScore:
    render = to_8_bit(image)
    opaque = Photo.of(photo.over(background), mask=photo.mask) if photo.has_alpha else photo
    return ViewScore(name, psnr(render, opaque), ssim(render, opaque))


def score(model: Mixture, views: Sequence[View], device: str | None = None) -> Scores:
    """Photos with alpha go over the model's background. A view that is wholly masked is left out."""
    return score_photos(model, scorable(views), device)


def score_photos(model: Mixture, pairs: Iterable[tuple[View, Photo]], device: str | None = None) -> Scores:
    renderer, background = Renderer(model, device), model.settings.background
    scores = [score_image(view.name, renderer(view.camera), photo, background) for view, photo in pairs]
    if not scores:
        raise NsssError(
            "There is nothing to score: no view has a pixel that its mask keeps. Use another --split."
        )
    return Scores(
        fmean(view.psnr for view in scores), fmean(view.ssim for view in scores), len(model), scores
    )


def scorable(views: Sequence[View]) -> Iterator[tuple[View, Photo]]:
    """The views that are not wholly masked, with their photos, loaded a few at a time."""
    for start in range(0, len(views), PHOTOS_AT_ONCE):
        batch = views[start : start + PHOTOS_AT_ONCE]
        yield from (pair for pair in zip(batch, load_photos(batch), strict=True) if pair[1].counted_pixels)
