"""Score a model on views: 8-bit renders, one score per picture, then the mean."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal, TypeAlias

import numpy as np

from nsss.capture import View, load_photos
from nsss.capture.wording import refusal
from nsss.channels import to_8_bit
from nsss.devices import choose_device, open_backend
from nsss.errors import NsssError
from nsss.evaluate.lpips import INPUT_RANGES, MIN_SIDE, Lpips
from nsss.evaluate.lpips_weights import load_weights
from nsss.evaluate.metrics import psnr, ssim
from nsss.evaluate.split import trained_among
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
    lpips: float | None = None


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    components: int
    views: list[ViewScore]
    lpips: float | None = None
    lpips_range: tuple[int, int] | None = None  # what black and white were given to it as

    def as_json(self, **more: object) -> str:
        taken = asdict(self, dict_factory=lambda items: {k: value for k, value in items if value is not None})
        return json.dumps(taken | more, indent=2, allow_nan=False)


Watcher: TypeAlias = Callable[[ViewScore, np.ndarray, Photo], object]  # with the 8-bit render, opaque photo


def score_image(
    name: str, image: Array, photo: Photo, background: Colour, watch: Watcher | None = None
) -> ViewScore:
    render = to_8_bit(image)
    opaque = Photo.of(photo.over(background), mask=photo.mask) if photo.has_alpha else photo
    found = ViewScore(name, psnr(render, opaque), ssim(render, opaque))
    if watch:
        watch(found, render, opaque)
    return found


def score(
    model: Mixture,
    views: Sequence[View],
    device: str | None = None,
    *,
    lpips: bool = False,
    lpips_range: Literal["standard", "paper"] | None = None,
    lpips_weights: str | os.PathLike[str] | None = None,
) -> Scores:
    """Photos with alpha go over the model's background. A view that is wholly masked is left out.

    `lpips` adds LPIPS-VGG, as does either of its options: the "paper" range feeds it [0, 1] in place of
    [−1, 1], and `lpips_weights` names a folder to read in place of the user's cache.
    """
    _warn_of_training_photos(model, views)
    if not (lpips or lpips_range or lpips_weights):
        return score_photos(model, scorable(views), device)
    if (input_range := INPUT_RANGES.get(lpips_range or "standard")) is None:
        raise NsssError(f"There is no LPIPS range {lpips_range!r}. Choose {' or '.join(INPUT_RANGES)}.")
    _check_sizes(views)
    device = choose_device(device or ("cpu" if isinstance(model.means, np.ndarray) else "cuda"))
    weights = load_weights(Path(lpips_weights) if lpips_weights else None)
    distances: list[float] = []
    with Lpips(weights, input_range, open_backend(device).xp).measuring(len(views), distances) as measure:
        scores = score_photos(model, scorable(views), device, lambda _, render, photo: measure(render, photo))
    each = [replace(view, lpips=distance) for view, distance in zip(scores.views, distances, strict=True)]
    return replace(scores, views=each, lpips=fmean(distances), lpips_range=input_range)


def score_photos(
    model: Mixture,
    pairs: Iterable[tuple[View, Photo]],
    device: str | None = None,
    watch: Watcher | None = None,
) -> Scores:
    renderer, background = Renderer(model, device), model.settings.background
    scores = [
        score_image(view.name, renderer(view.camera), photo, background, watch) for view, photo in pairs
    ]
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


def _warn_of_training_photos(model: Mixture, views: Sequence[View]) -> None:
    """Unless they are all there, which is plainly meant."""
    if model.provenance and 0 < (count := trained_among(model, views)) < model.provenance.photos:
        logging.getLogger(__name__).warning(
            "The model was trained on %d of these %d photos, so this is no held-out score.", count, len(views)
        )


def _check_sizes(views: Sequence[View]) -> None:
    for view in views:
        if min(width := view.camera.width, height := view.camera.height) < MIN_SIDE:
            raise refusal(
                view.name,
                f"is scored at {width}×{height}, and LPIPS needs {MIN_SIDE} pixels each way. "
                "Raise --max-size, or leave out --lpips.",
            )
