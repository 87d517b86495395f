"""From a path to a Capture: choose the model, find its photos, fit the cameras to them, check the result."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nsss.capture.capture import Capture
from nsss.capture.cloud_fit import fitted_cloud
from nsss.capture.companions import white_is_ignored
from nsss.capture.disk import Disk, absolute
from nsss.capture.layout import capture_folder, read_listing
from nsss.capture.lens import OPENCV_K4, Lens, Size, same_shape, spelled
from nsss.capture.matching import Match, match_photos
from nsss.capture.naming import output_names, view_names
from nsss.capture.pictures import Turn, sideways_turn, stored_size
from nsss.capture.projection import import_pycolmap
from nsss.capture.view import PictureFile, View
from nsss.capture.wording import CaptureWarning, refusal, refuse_pointer, warn_of
from nsss.errors import NsssError


def read_capture(path: str | os.PathLike[str], *, holdout: int = 8, max_size: int | None = None) -> Capture:
    """Read a capture's cameras, points and photo headers. Pixels are loaded later, by `View.photo`.

    `path` is the capture's folder or a part of it, such as one of several models or JSON files.
    Every `holdout`th photo is held out for testing, and no photo's side is longer than `max_size`.
    """
    root = absolute(path)
    try:
        refuse_pointer(root)
        if not root.exists():
            raise refusal(path, "no such folder. Give the folder that holds the photos and their poses.")
        return _read(root).split(holdout).shrunk(max_size)
    except OSError as error:
        raise refusal(error.filename or root, f"cannot be read ({error.strerror or error}).") from None


def _read(root: Path) -> Capture:
    disk = Disk()
    folder = capture_folder(disk, root)
    listing = read_listing(disk, root, folder)
    matching = match_photos(disk, listing, folder)
    names = view_names(matching.matches, listing, [matching.folder, folder])
    views = list(map(_view, matching.matches, names, output_names(names)))
    _check_undistortion(views)
    cloud = fitted_cloud(listing.read_cloud(), views)
    warnings = [
        *listing.warnings,
        *matching.warnings,
        *_size_warnings(matching.matches, views),
        *cloud.warnings,
    ]
    return Capture(
        root=root,
        folder=folder,
        format=listing.format,
        source=listing.source,
        photo_folder=matching.folder,
        listed_photos=len({entry.name for entry in listing.photos}),
        photos_on_disk=matching.photos_on_disk,
        views=views,
        points=cloud.points,
        colours=cloud.colours,
        warnings=warnings,
    )


def _view(match: Match, name: str, output_name: str) -> View:
    entry, size = match.entry, stored_size(match.photo)
    lens = entry.lens if isinstance(entry.lens, Lens) else entry.lens(size)
    turn = _turn_to_fit(match.photo, size, lens.size, f"its camera ({entry.place})", match.photo)
    lens = lens.resized(size if turn is None else size[::-1])
    if match.alpha_file:
        _turn_to_fit(match.alpha_file, stored_size(match.alpha_file), size, "its photo", match.alpha_file)
    mask_file = None
    if match.mask:
        mask_turn = _turn_to_fit(match.mask, stored_size(match.mask), lens.size, "its photo", match.photo)
        is_inverted = white_is_ignored(match.mask) and not entry.mask_name  # "mask_path" has one meaning
        mask_file = PictureFile(match.mask, mask_turn, white_is_ignored=is_inverted)
    camera = replace(lens.pinhole, rotation=entry.rotation, translation=entry.translation)
    file = PictureFile(match.photo, turn, match.alpha_file)
    return View(name, output_name, camera, lens, file, mask_file, entry.role)


def _turn_to_fit(path: Path, size: Size, wanted: Size, owner: str, photo: Path) -> Turn | None:
    """Poses refer to the stored pixels, so a photo's EXIF orientation counts only if nothing else fits."""
    if same_shape(size, wanted):
        return None
    is_sideways = same_shape(size[::-1], wanted)
    if is_sideways and (turn := sideways_turn(photo)) is not None:
        return turn
    change = "rotated" if is_sideways else "cropped or stretched"
    raise refusal(
        path,
        f"is {spelled(size)}, but {owner} is {spelled(wanted)}: it seems to have been {change}. "
        "Use the pictures that the poses were computed from, or evenly scaled copies of them.",
    )


def _check_undistortion(views: list[View]) -> None:
    """Fail now, and not once the photos are being loaded."""
    if view := next(
        (view for view in views if not view.lens.is_pinhole and view.lens.model != OPENCV_K4), None
    ):
        try:
            import_pycolmap()
        except NsssError as error:
            raise refusal(
                view.file.path,
                f"has a {view.lens.model} lens, and undistorting photos {error}. Install it, or "
                "undistort the capture first with COLMAP's image_undistorter.",
            ) from None


def _size_warnings(matches: list[Match], views: list[View]) -> list[CaptureWarning]:
    resized, unsized, example = [], [], ""
    for match, view in zip(matches, views, strict=True):
        listed, lens = match.entry.lens, view.lens
        if not isinstance(listed, Lens):
            if _seems_meant_for_another_size(listed, view):
                unsized.append(view.name)
        elif listed.size != lens.size:
            resized.append(view.name)
            example = example or f"{spelled(listed.size)} to {spelled(lens.size)}"
    rotated = [view.name for view in views if view.file.turn is not None]
    return [
        *warn_of(
            resized, "resized-photos", f"scaled {len(resized):,} cameras to their photos, as from {example}"
        ),
        *warn_of(
            rotated,
            "rotated-photos",
            f"turned {len(rotated):,} photos as their EXIF tags say, to fit their cameras",
        ),
        *warn_of(
            unsized,
            "unsized-camera",
            'the intrinsics may be for photos of another size; if so, add that size as "w" and "h"',
        ),
    ]


def _seems_meant_for_another_size(lens_for: Callable[[Size], Lens], view: View) -> bool:
    """Intrinsics in pixels, with no size beside them, cannot be scaled to photos that were shrunk later."""
    lens = view.lens
    is_off_centre = max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5)) > 0.2
    was_shrunk = re.fullmatch(r"images_[0-9]+", view.file.path.parent.name) is not None
    return is_off_centre or (was_shrunk and lens_for((2 * lens.width, 2 * lens.height)).fx == lens.fx)
