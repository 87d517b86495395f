"""What several commands share: which views of which capture a model is shown from."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.errors import NsssError

if TYPE_CHECKING:
    from nsss.capture import Capture, View
    from nsss.runs.config_file import ConfigFile

ONLY_FOR_TRAINING = ("no-points", "bad-points")  # kinds of a capture's warnings

_OPTIONS = [
    click.argument("model", type=click.Path(path_type=Path)),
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


def capture_of(model: Path, data: Path | None, max_size: int | None) -> "Capture":
    """The capture, posed, split and shrunk as in the model's run unless the options say otherwise."""
    from nsss.runs.corrections_file import read_corrections, refined
    from nsss.runs.run_folder import RunFolder

    folder, run = RunFolder.of_model(model), _run_of(model)
    if run is None or run.data is None:
        if data is None:
            raise NsssError(f"{model} belongs to no run, so its capture is unknown. Name it with --data.")
        return open_capture(data, max_size=max_size, for_training=False)
    if data is None and not run.data.exists():
        raise NsssError(f"{model} was trained on {run.data}, which is gone. Name its new place with --data.")
    if not folder.metrics.exists():
        logging.getLogger("nsss").warning("The run in %s has not finished.", folder.path)
    holdout = 8 if run.config.holdout is None else run.config.holdout
    max_size = run.config.max_size if max_size is None else max_size
    capture = open_capture(data or run.data, holdout, max_size, for_training=False)
    return refined(capture, read_corrections(folder.corrections))


def capture_if_any(model: Path, data: Path | None, max_size: int | None) -> "Capture | None":
    """A lone model has none. A run's that cannot be read is worth a warning."""
    try:
        return capture_of(model, data, max_size) if data or _run_of(model) else None
    except NsssError as error:
        if data:
            raise
        logging.getLogger("nsss").warning("Going by the model alone. %s", error)
        return None


def _run_of(model: Path) -> "ConfigFile | None":
    from nsss.files.model_file import MODEL_NAME

    if not (model.is_dir() or model.name == MODEL_NAME):
        return None
    from nsss.runs.run_folder import RunFolder  # slow to import

    return RunFolder.of_model(model).remembered()


def views_of(capture: "Capture", split: str | None) -> tuple[str, list["View"]]:
    split = split or ("test" if capture.test else "train")
    views = {"test": capture.test, "train": capture.train, "all": capture.views}[split]
    if not views:
        raise NsssError(f"No view of {capture.root} was held out. Use --split train or --split all.")
    return split, views
