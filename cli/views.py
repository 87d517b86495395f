"""What several commands share: which views of which capture a model is shown from."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError

if TYPE_CHECKING:
    from nsss.capture import Capture, View
    from nsss.evaluate.split import SplitCapture
    from nsss.files.spz import SpzAxes
    from nsss.model import Mixture

logger = logging.getLogger("nsss")

ONLY_FOR_TRAINING = ("no-points", "bad-points")  # kinds of a capture's warnings

SPZ_AXES = click.Choice(["rub", "rdf"])
spz_axes_option = click.option(
    "--spz-axes",
    type=SPZ_AXES,
    help="A .spz MODEL's axes: rub, the format's own, or rdf, a PLY's. Default: those that fit the capture.",
)
_OPTIONS = [
    click.option("--data", type=click.Path(path_type=Path), help="The capture. Default: the run's own."),
    click.option(
        "--split",
        type=click.Choice(["test", "train", "all"]),
        help="Which views. Default: test, the held-out ones, if there are any.",
    ),
    click.option(
        "--max-size",
        type=click.IntRange(min=0),
        metavar="N",
        help="The longer side in pixels, at most; 0 is the photos' size. Default: the run's own.",
    ),
    click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True),
    spz_axes_option,
]


def view_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_capture(
    data: Path, holdout: int = 8, max_size: int | None = None, *, for_training: bool = True
) -> "Capture":
    from nsss.capture import read_capture

    capture = read_capture(data, holdout=holdout, max_size=max_size)
    for warning in capture.warnings:
        if for_training or warning.kind not in ONLY_FOR_TRAINING:
            logger.warning("%s", warning)
    return capture


@dataclass(frozen=True)
class Opened:
    """A model, and its capture: posed, split and shrunk as in its run, unless the options say otherwise."""

    model: "Mixture"
    capture: "SplitCapture | None" = None
    other_scene: bool = False  # the model does not resemble the photos


def open_model(
    path: Path,
    data: Path | None,
    max_size: int | None,
    device: str,
    spz_axes: "SpzAxes | None",
    *,
    needs_capture: bool = False,
    needs_split: bool = False,
    checks_scene: bool = True,
) -> Opened:
    from nsss.files.finding import MODEL_NAME
    from nsss.files.model_file import read_model_file
    from nsss.model import Mixture

    check_spz_axes(path, spz_axes)
    model = Mixture.of_file(file := read_model_file(path, spz_axes))
    if not (data or needs_capture or path.is_dir() or path.name == MODEL_NAME):
        return Opened(model)  # without the slow imports below

    from nsss.evaluate.likeness import ANOTHER_SCENE, shows_scene
    from nsss.evaluate.split import SplitCapture, with_split
    from nsss.runs.corrections_file import read_corrections, refined, with_gains_of
    from nsss.runs.opening import UnknownSplit, own_capture, run_of, with_fitting_axes, with_provenance
    from nsss.runs.run_folder import RunFolder

    folder = RunFolder.of_model(path)
    try:
        if not ((run := run_of(path)) or data or needs_capture):
            return Opened(model)
        place, settings = data or own_capture(model, path, run), run.config.given() if run else {}
        max_size = settings.get("max_size") if max_size is None else max_size
        capture = open_capture(place, settings.get("holdout", 8), max_size, for_training=False)
    except NsssError as error:
        if data or needs_capture:
            raise
        logger.warning("Going by the model alone. %s", error)
        return Opened(model)
    if run and not folder.metrics.exists():
        logger.warning("The run in %s has not finished.", folder.path)

    model = as_opened = (
        with_fitting_axes(model, file.path, capture, device) if file.has_assumed_axes else model
    )
    try:
        model = with_provenance(model, path, capture)
        split = with_split(capture, model.provenance)
    except UnknownSplit:
        if needs_split:
            raise
        split = SplitCapture.splitting(capture, capture.views, [], assumed=True)
    other_scene = False
    if checks_scene and len(model):
        with suppress(NsssError):  # a damaged photo is for whatever needs it to report
            # A provenance worked out from this capture proves nothing of it, unless it is the run's own.
            other_scene = not shows_scene(as_opened if data else model, capture, device)
    if other_scene:
        cure = "Give --data the capture and poses that it was trained on."
        logger.warning(ANOTHER_SCENE, path, capture.root, cure)
    split = refined(split, read_corrections(folder.corrections)) if run else split
    return Opened(with_gains_of(split, model), split, other_scene)


def check_spz_axes(model: Path | None, spz_axes: "SpzAxes | None") -> None:
    if spz_axes and not (model and model.suffix.lower() == ".spz"):
        raise NsssError(f"{model or 'The start'} is no .spz file, so --spz-axes does nothing. Leave it out.")


def views_of(capture: "Capture", split: str | None) -> tuple[str, list["View"]]:
    split = split or ("test" if capture.test else "train")
    views = {"test": capture.test, "train": capture.train, "all": capture.views}[split]
    if not views:
        finding = "held out from the model" if split == "test" else "among the model's training photos"
        other = "train" if split == "test" else "test"
        raise NsssError(f"No view of {capture.root} was {finding}. Use --split {other} or --split all.")
    return split, views
