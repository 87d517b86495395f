"""Whether a capture is still the one that a checkpoint was trained on, wherever it now lies on disk."""

import hashlib
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from nsss.capture import Capture, View
from nsss.capture.pictures import without_pillows_limit
from nsss.capture.view import PictureArray, PictureFile
from nsss.errors import NsssError
from nsss.normalisation import without_strays
from nsss.runs.checkpoint import Checkpoint

MAX_SHIFT = 1e-4  # in normalised units, where a pixel is some hundred times as large


def fingerprints_of(capture: Capture, own_code: Sequence[str] = ()) -> dict[str, str]:
    """A digest of each thing that training reads. No photo is decoded, and no name counts.

    `own_code` names the parts that a program has replaced, such as the loss.
    """
    views = capture.train
    with ThreadPoolExecutor() as pool:
        parts = {
            "poses": _camera_numbers(views),
            "lenses": [np.trim_zeros(np.array(view.lens.distortion, "<f4"), "b").tobytes() for view in views],
            "photos": list(pool.map(_picture_digest, [view.file for view in views])),
            "masks": list(pool.map(_picture_digest, [view.mask_file for view in views])),
        }
    for index, view in enumerate(views):
        parts["lenses"][index] += b"" if view.lens.is_pinhole else view.lens.model.encode()
        if isinstance(view.file, PictureFile) and view.file.alpha_file:
            parts["photos"][index] += _picture_digest(PictureFile(view.file.alpha_file))
    digests = {name: hashlib.sha256(b"|".join(each)).hexdigest() for name, each in parts.items()}
    return digests | {"own code": " and ".join(own_code)}


def check_unchanged(capture: Capture, fingerprints: dict[str, str], checkpoint: Checkpoint) -> None:
    if (before := checkpoint.fingerprints.get("own code", "")) != fingerprints["own code"]:
        trained = f"its program's own {before}" if before else "nsss's own loss and strategy"
        raise NsssError(f"{checkpoint.path} was trained with {trained}. Resume it with the same.")
    changed = [name for name, digest in checkpoint.fingerprints.items() if digest != fingerprints.get(name)]
    if not has_cameras_of(capture, checkpoint):
        changed = ["photos or poses"]
    if changed:
        raise NsssError(
            f"{checkpoint.path} was trained on other {' and '.join(changed)} than those now in "
            f"{capture.root}. Resume it with the capture as it was, or give -o another folder."
        )
    if not checkpoint.fingerprints:
        _check_dates(capture, checkpoint.path)


def _check_dates(capture: Capture, checkpoint: Path) -> None:
    """All that checkpoints 1 and 2 allow. In a capture that has been copied, the poses' files are new too."""
    saved = checkpoint.stat().st_mtime
    poses = capture.source.iterdir() if capture.source.is_dir() else [capture.source]
    pictures = (file.path for view in capture.train for file in (view.file, view.mask_file) if file)
    later = next((path for path in pictures if path.stat().st_mtime > saved), None)
    if later and all(path.lstat().st_mtime < saved for path in poses):
        raise NsssError(
            f"{later} has changed since {checkpoint} was saved. Give -o another folder or, "
            "if the pixels are the same, `touch` the checkpoint."
        )
    logging.getLogger(__name__).warning(
        "%s is too old to tell whether the photos' pixels, masks or distortion have changed.", checkpoint
    )


def has_cameras_of(capture: Capture, checkpoint: Checkpoint) -> bool:
    """The capture is split and shrunk as in the checkpoint's run."""
    views, normalisation = capture.train, checkpoint.normalisation
    centre = np.mean([camera.centre for camera in without_strays([view.camera for view in views])], axis=0)
    if np.linalg.norm(centre - normalisation.centre) * normalisation.scale > MAX_SHIFT:
        return False
    numbers = _camera_numbers(views)
    if checkpoint.fingerprints:
        return checkpoint.fingerprints.get("poses") == hashlib.sha256(b"|".join(numbers)).hexdigest()
    spellings = [view.name for view in views], [_former_name(view, capture) for view in views]
    named = (
        [ascii(n).encode() + each for n, each in zip(names, numbers, strict=True)] for names in spellings
    )
    return checkpoint.cameras in (hashlib.sha256(b"".join(each)).hexdigest() for each in named)


def _former_name(view: View, capture: Capture) -> str:
    """Checkpoints 1 and 2 knew a photo by the way to it from the photos' folder, even through `..`."""
    if not isinstance(view.file, PictureFile):
        return view.name
    with suppress(ValueError):  # on another drive
        return Path(os.path.relpath(view.file.path, capture.photo_folder)).as_posix()
    return view.file.path.as_posix()


def _camera_numbers(views: list[View]) -> list[bytes]:
    """Places are taken from the first camera's, so that float32 holds them. A shift is checked apart."""
    first = views[0].camera.centre
    return [
        np.array(
            [c.width, c.height, c.fx, c.fy, c.cx, c.cy, *c.rotation.flat, *(c.centre - first)], "<f4"
        ).tobytes()
        for c in (view.camera for view in views)
    ]


def _picture_digest(picture: PictureFile | PictureArray | None) -> bytes:
    """A JPEG's tags are left out, since photo managers rewrite them."""
    if picture is None:
        return b""
    with picture.open() as file:
        try:
            with without_pillows_limit():
                JpegImageFile(file)  # reads up to the pixels
        except (SyntaxError, OSError):
            file.seek(0)
        return hashlib.file_digest(file, "sha256").digest()
