"""Export from start to finish: place, crop, convert, write, and score the file as written."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nsss.errors import NsssError
from nsss.export.crop import CropBox
from nsss.export.outcome import Exported
from nsss.export.rules import SIGNED_FORMATS, can_hold, with_degree
from nsss.files.layouts import Format
from nsss.files.model_file import finite_rows, not_finite
from nsss.files.saving import check_name
from nsss.files.spz import SpzAxes, check_axes
from nsss.model import Mixture
from nsss.parameters import MAX_SH_DEGREE

if TYPE_CHECKING:
    from nsss.capture import Capture
    from nsss.export.conversion import Conversion
    from nsss.train.trainer import Progress

FORMAT_BY_SUFFIX: dict[str, Format] = {".ply": "3dgs", ".spz": "spz", ".splat": "splat"}


def format_of(path: Path, format: Format | None = None) -> Format:
    if not (format := format or FORMAT_BY_SUFFIX.get(path.suffix.lower())):
        raise NsssError(f"{path} names no format that nsss writes. End it in .ply, .spz or .splat.")
    check_name(path, format)
    return format


def export_model(
    model: Mixture,
    path: str | os.PathLike[str],
    capture: "Capture | None" = None,
    *,
    format: Format | None = None,
    spz_axes: SpzAxes = "rub",
    sh_degree: int | None = None,
    crop: Sequence[float] | None = None,
    upright: bool = False,
    drop_unseen: bool = False,
    steps: int | None = None,
    score: bool = True,
    overwrite: bool = True,
    device: str = "auto",
    on_step: "Callable[[Progress], object] | None" = None,
) -> Exported:
    """Write a model for other programs, fitted to the capture's training photos or else to its own renders.

    `crop` is two opposite corners of a box, after `upright`. `steps=0` skips the fit, and any other number
    asks for one even if the format can hold the model as it is.
    """
    path = Path(path)
    format = format_of(path, format)
    check_axes(spz_axes)
    model = model.on_host()
    _check(model, format, sh_degree, steps)
    if capture and capture.holds(path):
        raise NsssError(f"{path} lies inside the capture, which nsss leaves alone. Give -o another place.")
    box = None if crop is None else CropBox.of(crop)
    degree = min(
        model.sh_degree, 0 if format == "splat" else MAX_SH_DEGREE if sh_degree is None else sh_degree
    )
    notes = []
    if degree < model.sh_degree:
        notes.append(f"The degree of the harmonics is lowered from {model.sh_degree} to {degree}.")
    # Seen from all around, a Gaussian's colour is its degree 0. Only real cameras can better that for .splat.
    recolours = degree < model.sh_degree and (capture is not None or sh_degree is not None)
    converts = not can_hold(format, model) or (recolours if steps is None else steps > 0)

    def begin() -> "Conversion":
        from nsss.export.conversion import Conversion  # a plain change of format need not wait for Numba

        return Conversion(model, capture, device, notes)

    conversion = begin() if converts or upright or box or drop_unseen else None
    if conversion:
        if drop_unseen and not conversion.reference.train:
            raise NsssError("--drop-unseen needs the cameras of the model's capture. Name it with --data.")
        if upright:
            conversion.stand_upright()
        if box:
            conversion.crop(box)
        if converts:
            conversion.convert(format, degree, steps, on_step)
        if drop_unseen:
            conversion.drop_unseen()

    path.parent.mkdir(parents=True, exist_ok=True)
    if not overwrite and path.exists():  # it may have appeared during the fit
        raise NsssError(f"{path} exists. Give -o another name, or replace it with --overwrite.")
    saved = with_degree(conversion.result if conversion else model, degree).write(path, format, spz_axes)
    try:
        quality = (conversion or begin()).quality(path, saved, spz_axes) if score else None
    except NsssError as error:
        quality = None
        logging.getLogger(__name__).warning("%s is written, but not scored. %s", path, error)
    return Exported(format, saved.components, notes + saved.losses, quality)


def _check(model: Mixture, format: Format, sh_degree: int | None, steps: int | None) -> None:
    if not model.raw_opacities.any() or (
        format not in SIGNED_FORMATS and not (model.raw_opacities > 0).any()
    ):
        raise NsssError("The model is empty: it has no component that shows. Train one with `nsss fit`.")
    if not (finite := finite_rows(model)).all():
        raise NsssError(f"The model has {not_finite(finite)}. Remove them first.")
    if sh_degree not in (None, *range(MAX_SH_DEGREE + 1)):
        raise NsssError(f"--sh-degree is {sh_degree}. Give 0 to {MAX_SH_DEGREE}.")
    if sh_degree and format == "splat":
        raise NsssError("A .splat file holds only degree 0. Leave out --sh-degree, or write .spz or .ply.")
    if steps is not None and steps < 0:
        raise NsssError(f"--steps is {steps}. Give a number of steps, or 0 to skip the fit.")
