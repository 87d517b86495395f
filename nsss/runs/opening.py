"""Open a model beside a capture, which can tell what the model's file does not."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nsss.capture import Capture, View
from nsss.errors import NsssError
from nsss.evaluate.likeness import LEAST_LIKENESS, likeness, views_at
from nsss.evaluate.split import SplitCapture, provenance_of
from nsss.files.cameras import MOST_CAMERAS, kept_cameras
from nsss.files.finding import MODEL_NAME
from nsss.files.model_file import ModelFile
from nsss.files.provenance import Provenance
from nsss.model import Mixture, load
from nsss.runs.config_file import ConfigFile
from nsss.runs.run_folder import RunFolder

TRIED_HOLDOUTS = range(33)


class UnknownSplit(NsssError):
    """The model has no provenance, and the photos have changed in a way that its run cannot follow."""


def run_of(model: Path) -> ConfigFile | None:
    """What the model's run remembers, if the model lies in one."""
    return RunFolder.of_model(model).remembered() if model.is_dir() or model.name == MODEL_NAME else None


def metrics_of(model: Path) -> dict[str, Any]:
    """What the model's run scored. Empty if it has none, or did not finish."""
    with suppress(NsssError, OSError):
        return RunFolder.of_model(model).read_metrics() if run_of(model) else {}
    return {}


def facing(file: ModelFile, capture: Capture | None, device: str | None = None) -> Mixture:
    """The file's model. A .spz that does not state its axes gets those that suit the photos."""
    model = Mixture.of_file(file)
    if capture and file.has_assumed_axes:
        turned = load(file.path, spz_axes="rdf")
        if likeness(turned, capture.views, device) > max(
            likeness(model, capture.views, device), LEAST_LIKENESS
        ):
            logging.getLogger(__name__).warning(
                "%s fits the photos with a PLY's axes, so it is read as with --spz-axes rdf.", file.path
            )
            return turned
    return model


def with_provenance(model: Mixture, path: Path, capture: Capture) -> Mixture:
    """A model of nsss 0.2.0 or earlier gets the provenance that its run folder and its cameras give away.

    Raises UnknownSplit. A foreign model stays without one.
    """
    return replace(model, provenance=_provenance(model, path, capture, ()))


def _provenance(model: Mixture, path: Path, capture: Capture, later: tuple[Path, ...]) -> Provenance | None:
    if model.provenance:
        return model.provenance
    run = run_of(path)
    if (found := _training_split(model, path, capture, run)) is None:
        return None
    # With no run folder, nothing says that it did not start from another model.
    in_doubt = run is None or (isinstance(found, SplitCapture) and found.assumed)
    start: Mixture | None = model if run and run.init else None
    if run and run.init and run.init.resolve() not in later:
        try:
            earlier = _provenance(load(run.init), run.init, capture, (*later, run.init.resolve()))
        except (NsssError, OSError):
            earlier = None
        start = replace(model, provenance=earlier)
    known = provenance_of(found, (run and run.config.steps) or 0, start)
    return replace(known, unknown_start=known.unknown_start or in_doubt)


def _training_split(model: Mixture, path: Path, capture: Capture, run: ConfigFile | None) -> Capture | None:
    """The capture as the model's last run had it split. None if nothing ties the model to this capture."""
    places = views_at(model, capture.views)
    holdout = run.config.holdout if run else None
    if holdout == 0:
        return capture.split(0)
    if any(places):
        for each in TRIED_HOLDOUTS if holdout is None else [holdout]:
            if _are_at(kept_cameras((split := capture.split(each)).train), places):
                return split

    # The photos have changed since.
    trained = set().union(*places)
    names = _scored_names(path)
    test = [view for view in capture.views if view.name in names] if names is not None else None
    # Names that still follow the rule may be those of renumbered photos.
    in_doubt = not trained or test == capture.test
    if trained and len(places) < MOST_CAMERAS:  # it keeps every camera
        others = [view for view in capture.views if view not in trained]
        test, in_doubt = test if test and set(test) <= set(others) else others, False
    elif test is None and not (run or trained):
        return None
    elif test is None or trained.intersection(test):
        raise UnknownSplit(
            f"{path} does not record its training photos, and those in {capture.root} have changed since. "
            "Restore them to learn which were held out, or use --split all."
        )
    held_out = set(test)
    train = [view for view in capture.views if view not in held_out and view.role != "spare"]
    return SplitCapture.splitting(capture, train, test, in_doubt)


def _are_at(views: Sequence[View], places: Sequence[set[View]]) -> bool:
    return len(views) == len(places) and all(map(set.__contains__, places, views))


def _scored_names(path: Path) -> set[str] | None:
    """Of the held-out photos, if the run has finished."""
    metrics = metrics_of(path)
    try:
        return {view["name"] for view in metrics["views"]} if metrics["split"] == "test" else set()
    except (KeyError, TypeError):
        return None
