"""The pictures that an export is fitted to and scored on: photos, or else the model's own renders."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from nsss.arrays import thinned
from nsss.camera import Camera
from nsss.capture import View
from nsss.channels import to_8_bit
from nsss.evaluate.scores import scorable, score_image
from nsss.model import Mixture
from nsss.photo import Photo
from nsss.rendering import Renderer


class Target(NamedTuple):
    camera: Camera
    photo: Photo


def photographed(views: Sequence[View], most: int | None = None) -> Iterator[Target]:
    views = list(thinned(views, most or len(views)))
    return (Target(view.camera, photo) for view, photo in scorable(views))


def rendered(model: Mixture, cameras: Iterable[Camera], device: str) -> Iterator[Target]:
    """With alpha, so that what is fitted to them is right over any viewer's background."""
    over_black = replace(model, settings=replace(model.settings, background=(0.0, 0.0, 0.0)))
    renderer = Renderer(over_black, device, channels=["rgb", "alpha"])
    for camera in cameras:
        maps = renderer(camera)
        yield Target(camera, Photo.of(to_8_bit(maps["rgb"]), to_8_bit(maps["alpha"])))


def mean_psnrs(models: Sequence[Mixture], targets: Iterable[Target], device: str) -> list[float]:
    """One for each model, as `nsss eval` has it. There are none if there is no target."""
    drawn = [(Renderer(model, device), model.settings.background) for model in models]
    rows = [
        [score_image("", draw(camera), photo, background).psnr for draw, background in drawn]
        for camera, photo in targets
    ]
    return [fmean(column) for column in zip(*rows, strict=True)]
