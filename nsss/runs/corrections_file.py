"""corrections.json: each training photo's pose and gains, as its run left them."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from nsss.camera import Camera
from nsss.capture import Capture, View
from nsss.capture.view import PictureFile
from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.model import Mixture

if TYPE_CHECKING:  # reading the file should not wait for SciPy
    from nsss.train.trainer import Trainer

AnyCapture = TypeVar("AnyCapture", bound=Capture)
FORMAT_VERSION = 1
SHAPES = {"rotation": (3, 3), "translation": (3,), "gain": (3,), "given": (3, 4)}


@dataclass(frozen=True, eq=False)
class Correction:
    """The pose is the whole of it, from the capture's coordinates to the camera's."""

    rotation: np.ndarray
    translation: np.ndarray
    gain: np.ndarray  # the photo's red, green and blue over the model's
    given: np.ndarray  # the capture's own rotation, with its translation as a fourth column


def corrections_of(trainer: "Trainer") -> dict[str, Correction]:
    """By the photo's name. Empty for a run that learns none."""
    if not (learned := trainer.state.corrections):
        return {}
    views = trainer.capture.train
    cameras = learned.cameras([view.camera for view in views], trainer.state.normalisation.scale)
    return {
        view.name: Correction(camera.rotation, camera.translation, gain, _pose(view.camera))
        for view, camera, gain in zip(views, cameras, learned.gains(), strict=True)
    }


def write_corrections(path: Path, corrections: dict[str, Correction]) -> None:
    photos = {name: asdict(correction) for name, correction in corrections.items()}
    text = json.dumps({"format_version": FORMAT_VERSION, "photos": photos}, default=np.ndarray.tolist)
    with replacing(path) as file:
        file.write(text.encode() + b"\n")


def read_corrections(path: Path) -> dict[str, Correction]:
    """By the photo's name. A run that learned none has no file."""
    if not path.exists():
        return {}
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise NsssError(f"{path} was written by a later nsss. Upgrade nsss to read it.")
        return {name: _correction(entry) for name, entry in document["photos"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)
        raise NsssError(
            f"{path} is damaged ({cause}). "
            "Delete it: the capture's own poses are then used, until `nsss fit --resume` writes it again."
        ) from None


def refined(capture: AnyCapture, corrections: dict[str, Correction]) -> AnyCapture:
    """The capture with the poses that the run found, and as `View.gain` each photo's gains."""
    by_file_name = defaultdict(list)  # 0.2.0 gave photos outside their folder other names
    for name, correction in corrections.items():
        by_file_name[PurePosixPath(name).name].append(correction)

    def moved(view: View) -> View:
        named = [corrections[view.name]] if view.name in corrections else []
        named += by_file_name[view.file.path.name] if isinstance(view.file, PictureFile) else []
        found = next((each for each in named if np.allclose(each.given, _pose(view.camera), rtol=1e-9)), None)
        if found is None:  # such as another capture's
            return view
        camera = replace(view.camera, rotation=found.rotation, translation=found.translation)
        return replace(view, camera=camera, gain=tuple(found.gain.tolist()))

    return replace(capture, views=[moved(view) for view in capture.views]) if corrections else capture


def with_gains_of(capture: Capture, model: Mixture) -> Mixture:
    """For a `refined` capture. A model's file holds no refined poses, and only so many photos' gains."""
    views = [view for view in capture.views if view.gain]
    exposures = model.exposures.with_gains(
        (view.camera for view in views), (view.gain or () for view in views)
    )
    return replace(model, exposures=exposures)


def _pose(camera: Camera) -> np.ndarray:
    return np.c_[camera.rotation, camera.translation]


def _correction(entry: dict[str, object]) -> Correction:
    parts = [np.array(entry[name], float).reshape(shape) for name, shape in SHAPES.items()]
    if not (all(np.isfinite(part).all() for part in parts) and parts[2].min() > 0):
        raise ValueError("it holds an impossible number")
    return Correction(*parts)
