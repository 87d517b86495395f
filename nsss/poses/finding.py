"""From bare photos or a video to a capture."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from nsss.capture.projection import import_pycolmap
from nsss.capture.wording import first_few, printable, refusal
from nsss.errors import NsssError
from nsss.poses.photos import copy_photos
from nsss.poses.solving import solve
from nsss.poses.source import Source, find_source
from nsss.poses.staging import staged
from nsss.poses.still import MAX_PHOTOS, MIN_PHOTOS, MOST, OnProgress, Still

ADVICE = (
    "Walk around the scene rather than turning on the spot, and let each photo share two thirds of its view "
    "with the last. Keep the scene still and the photos sharp. Avoid blank walls, glass and mirrors, and "
    "take smaller steps near a repeating pattern."
)
UNRELATED = f"no {MIN_PHOTOS} of them show the same things from different places"
CONTRADICTORY = "their matches contradict one another: something moved, or a pattern repeats"


@dataclass(frozen=True)
class Placement:
    """What became of the photos. Its text is "N of M photos placed"."""

    placed: tuple[str, ...]  # their names under images/
    unplaced: tuple[str, ...]  # left out of the capture: unreadable, or sharing too little with the rest
    other_groups: tuple[int, ...]  # the sizes of groups of photos that fit one another, but not the rest

    def __str__(self) -> str:
        return f"{len(self.placed):,} of {len(self.placed) + len(self.unplaced):,} photos placed"

    @property
    def advice(self) -> str | None:
        """How to capture better, if few were placed."""
        if len(self.placed) >= MOST * (len(self.placed) + len(self.unplaced)):
            return None
        if not self.other_groups:
            return f"Many photos share too little with the rest. {ADVICE}"
        sizes = first_few([f"{size:,}" for size in (len(self.placed), *self.other_groups)])
        return f"The photos fall into groups of {sizes} with no sure link, so the first is used. {ADVICE}"


def find_poses(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    frames: int | None = None,
    on_progress: OnProgress | None = None,
) -> Placement:
    """Find the poses of a folder of photos or of a video, and write a COLMAP capture to `output`.

    `output` must be new or empty. At most `frames` are taken from a video; by default, its motion decides.
    `on_progress` is told the step's name, how much of it is done, and how much there is (0 if unknown).
    """
    found, folder = find_source(source), Path(output)
    if frames is not None and not (found.videos and MIN_PHOTOS <= frames <= MAX_PHOTOS):
        raise NsssError(f"--frames is for a video, and takes a number from {MIN_PHOTOS} to {MAX_PHOTOS:,}.")
    if found.holds(folder):
        raise refusal(folder, f"lies inside {found.root}, which nsss leaves alone. Give -o another folder.")
    with staged(folder) as draft:
        return write_capture(found, draft, frames, on_progress or (lambda *_: None))


def write_capture(source: Source, folder: Path, frames: int | None, on_progress: OnProgress) -> Placement:
    """Fill an empty folder. After an error, what it holds is of no use."""
    _require_pycolmap()
    logger = logging.getLogger(__name__)
    for warning in source.warnings:
        logger.warning("%s", warning)
    if source.videos:
        from nsss.poses.video import save_frames

        stills, unreadable = save_frames(source, folder, frames, on_progress), list[str]()
    else:
        stills, unreadable = copy_photos(source, folder, on_progress)
    if len(stills) < MIN_PHOTOS:
        raise refusal(
            source.root,
            f"only {len(stills)} of its photos can be read, and poses need at least {MIN_PHOTOS}.",
        )

    groups = solve(folder, stills, on_progress)
    if not groups:
        cause = CONTRADICTORY if groups is None else UNRELATED
        raise refusal(
            source.root, f"0 of {len(stills) + len(unreadable):,} photos placed, as {cause}. {ADVICE}"
        )
    placed = [stills[index] for index in groups[0]]
    strays = sorted(set(stills) - set(placed), key=lambda still: still.name)
    _remove_all_but_the_capture(folder, strays)
    names = [still.name for still in strays]
    if names:
        logger.warning("%s", printable(f"found no place for {first_few(names)}"))
    others = [set(group) - set(groups[0]) for group in groups[1:]]  # COLMAP lets its models overlap
    return Placement(
        tuple(still.name for still in placed),
        (*names, *unreadable),
        tuple(len(group) for group in others if len(group) >= MIN_PHOTOS),
    )


def _require_pycolmap() -> None:
    try:
        import_pycolmap()
    except NsssError as error:
        raise NsssError(
            f"Finding poses {error}. It has wheels for x86-64 Linux and Windows, and for Apple silicon. "
            "Elsewhere, run COLMAP itself, and give its folder to nsss fit."
        ) from None


def _remove_all_but_the_capture(folder: Path, strays: list[Still]) -> None:
    for still in strays:
        (folder / "images" / still.name).unlink()
        if still.mask:
            (folder / "masks" / still.mask).unlink()
    for scratch in filter(Path.is_file, list(folder.iterdir())):
        scratch.unlink()
