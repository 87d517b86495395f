"""What several commands share: which views of which capture a model is shown from."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError

if TYPE_CHECKING:
    from nsss.capture import Capture, View
    from nsss.evaluate.split import SplitCapture
    from nsss.files.spz import SpzAxes
    from nsss.model import Mixture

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
            logging.getLogger("nsss").warning("%s", warning)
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
    from nsss.files.model_file import read_model_file
    from nsss.model import Mixture

    file = read_model_file(path, spz_axes)
    if spz_axes and file.layout != "spz":
        raise NsssError(f"{file.path} is no .spz file, so --spz-axes does nothing. Leave it out.")
    if (capture := _capture_of(path, data, max_size, needs_capture)) is None:
        return Opened(Mixture.of_file(file))

    from nsss.evaluate.likeness import shows_scene
    from nsss.evaluate.split import SplitCapture, with_split
    from nsss.runs.corrections_file import read_corrections, refined
    from nsss.runs.opening import UnknownSplit, facing, run_of, with_provenance
    from nsss.runs.run_folder import RunFolder

    model = as_opened = facing(file, capture, device)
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
        logging.getLogger("nsss").warning(
            "%s does not resemble the photos of %s: it shows another scene, or stands in other coordinates. "
            "Give --data the capture and poses that it was trained on.",
            *(path, capture.root),
        )
    if run_of(path):
        split = replace(
            split, views=refined(split, read_corrections(RunFolder.of_model(path).corrections)).views
        )
    return Opened(model, split, other_scene)


def _capture_of(model: Path, data: Path | None, max_size: int | None, needed: bool) -> "Capture | None":
    """A lone model has none. A run's that cannot be read is worth a warning."""
    from nsss.files.finding import MODEL_NAME

    if not (data or needed or model.is_dir() or model.name == MODEL_NAME):
        return None
    from nsss.runs.opening import run_of  # slow to import
    from nsss.runs.run_folder import RunFolder

    try:
        if (run := run_of(model)) is None or run.data is None:
            if data is None and needed:
                raise NsssError(f"{model} belongs to no run, so its capture is unknown. Name it with --data.")
            return open_capture(data, max_size=max_size, for_training=False) if data else None
        if data is None and not run.data.exists():
            raise NsssError(
                f"{model} was trained on {run.data}, which is gone. Name its new place with --data."
            )
        if not (folder := RunFolder.of_model(model)).metrics.exists():
            logging.getLogger("nsss").warning("The run in %s has not finished.", folder.path)
        holdout = 8 if run.config.holdout is None else run.config.holdout
        max_size = run.config.max_size if max_size is None else max_size
        return open_capture(data or run.data, holdout, max_size, for_training=False)
    except NsssError as error:
        if data or needed:
            raise
        logging.getLogger("nsss").warning("Going by the model alone. %s", error)
        return None


def views_of(capture: "Capture", split: str | None) -> tuple[str, list["View"]]:
    split = split or ("test" if capture.test else "train")
    views = {"test": capture.test, "train": capture.train, "all": capture.views}[split]
    if not views:
        finding = "held out from the model" if split == "test" else "among the model's training photos"
        other = "train" if split == "test" else "test"
        raise NsssError(f"No view of {capture.root} was {finding}. Use --split {other} or --split all.")
    return split, views


def warn_if_assumed(path: Path, capture: "SplitCapture") -> None:
    if capture.assumed:
        logging.getLogger("nsss").warning(
            "The split is assumed: nothing proves which of these photos %s was trained on.", path
        )
