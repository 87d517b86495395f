"""What a model's run and its capture can tell that the model's file does not."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nsss.capture import Capture, read_capture
from nsss.errors import NsssError
from nsss.evaluate.likeness import LEAST_LIKENESS, known_share, likeness
from nsss.evaluate.split import TRIED_HOLDOUTS, SplitCapture, provenance_of, split_by_cameras, views_at
from nsss.files.cameras import MOST_CAMERAS
from nsss.files.finding import MODEL_NAME
from nsss.model import Mixture, load
from nsss.runs.config_file import ConfigFile
from nsss.runs.run_folder import RunFolder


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


def own_capture(model: Mixture, path: Path, run: ConfigFile | None) -> Path:
    """A run that has moved may have a capture in both its old and its new place. The model decides."""

    def evidence(place: Path) -> tuple[int, float]:
        with suppress(NsssError):
            views = read_capture(place).views
            return sum(map(bool, views_at(model, views))), known_share(model, views)
        return -1, 0.0

    if not (run and run.data):
        why = "was trained on views that were made in Python" if run else "belongs to no run"
        raise NsssError(f"{path} {why}, so its capture is unknown. Name it with --data.")
    if not (places := [place for place in (run.moved_data, run.data) if place and place.exists()]):
        raise NsssError(f"{path} was trained on {run.data}, which is gone. Name its new place with --data.")
    return max(places, key=evidence) if places[1:] else places[0]


def with_fitting_axes(model: Mixture, spz: Path, capture: Capture, device: str | None = None) -> Mixture:
    """The model of a .spz that does not state its axes, with those that suit the photos."""
    turned = load(spz, spz_axes="rdf")
    if likeness(turned, capture.views, device) <= max(likeness(model, capture.views, device), LEAST_LIKENESS):
        return model
    logging.getLogger(__name__).warning(
        "%s fits the photos with a PLY's axes, so it is read as with --spz-axes rdf.", spz
    )
    return turned


def with_provenance(model: Mixture, path: Path, capture: Capture, later: tuple[Path, ...] = ()) -> Mixture:
    """A model of 0.2.0 gets the provenance that its run and its cameras give away. Raises UnknownSplit.

    `later` are the starts already followed, since runs may have come to name one another.
    """
    if model.provenance:
        return model
    run = run_of(path)
    holdout = run.config.holdout if run else None
    if holdout == 0:
        split: Capture | None = capture.split(0)
    else:
        split = split_by_cameras(model, capture, [holdout or 0, *TRIED_HOLDOUTS])
    if not (split := split or _split_of_changed_photos(model, path, capture, run)):
        return model
    start = None
    if run and run.init:
        start = replace(model, cameras=())  # stands for a start of which nothing is known
        if run.init.resolve() not in later:
            with suppress(NsssError, OSError):
                start = with_provenance(load(run.init), run.init, capture, (*later, run.init.resolve()))
    known = provenance_of(split, (run and run.config.steps) or 0, start)
    # Unless the model is this run's own, nothing says that it did not start from another.
    in_doubt = not run or (split.assumed if isinstance(split, SplitCapture) else split.holdout != holdout)
    return replace(model, provenance=replace(known, unknown_start=known.unknown_start or in_doubt))


def _split_of_changed_photos(
    model: Mixture, path: Path, capture: Capture, run: ConfigFile | None
) -> SplitCapture | None:
    """By the model's cameras and the names that its run scored. None if nothing ties it to this capture."""
    trained = set().union(*views_at(model, capture.views))
    names = _scored_names(path)
    test = [view for view in capture.views if view.name in names] if names is not None else None
    # Names that still follow the rule may be those of renumbered photos.
    in_doubt = not trained or test == capture.test
    if trained and len(model.cameras) < MOST_CAMERAS:  # it keeps every camera
        others = [view for view in capture.views if view not in trained]
        test, in_doubt = test if test and set(test) <= set(others) else others, False
    elif test is None and not (run or trained):
        return None
    elif test is None or trained.intersection(test):
        raise UnknownSplit(
            f"{path} does not record its training photos, and those in {capture.root} have changed since. "
            "Restore them to learn which were held out, or use --split all."
        )
    return SplitCapture.splitting(capture, (v for v in capture.views if v.role != "spare"), test, in_doubt)


def _scored_names(path: Path) -> set[str] | None:
    """Of the held-out photos, if the run has finished."""
    metrics = metrics_of(path)
    with suppress(KeyError, TypeError):
        return {view["name"] for view in metrics["views"]} if metrics["split"] == "test" else set()
    return None
