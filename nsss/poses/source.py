"""Which of the files at a path are the photos or videos to find poses for."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nsss.capture.companions import Masks, companions_among
from nsss.capture.disk import UNREADABLE_SUFFIXES, Disk, absolute, folded, is_photo
from nsss.capture.foreign import find_foreign_poses
from nsss.capture.layout import lacks_cameras
from nsss.capture.wording import first_few, printable, refusal
from nsss.extras import require
from nsss.poses.heif import HEIC_SUFFIXES, is_heic
from nsss.poses.panorama import UNSTITCHED_SUFFIXES, panorama_refusal, refuse_panoramas
from nsss.poses.still import MAX_PHOTOS, MIN_PHOTOS

RAW_SUFFIXES = (UNREADABLE_SUFFIXES | {".orf", ".raf", ".rw2"}) - HEIC_SUFFIXES
VIDEO_SUFFIXES = {
    *(".3gp", ".m4v", ".mov", ".mp4"),
    *(".m2ts", ".mpeg", ".mpg", ".mts", ".ts"),
    *(".avi", ".mkv", ".webm", ".wmv"),
}
GIVE_MORE = "Give a folder with dozens of photos of one scene."


@dataclass(frozen=True)
class Source:
    root: Path  # the absolute path of the folder or the video
    folder: Path  # where the files' names start
    photos: list[Path]
    videos: list[Path]  # only if there are no photos
    masks: dict[Path, Path]  # of those photos that have one
    warnings: list[str]

    def holds(self, path: Path) -> bool:
        """Whether `path` lies among the photos, where nsss writes nothing."""
        return any(path.resolve().is_relative_to(place.resolve()) for place in self._places())

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    def fingerprint(self) -> str:
        """Changes with the files, but not with their place on disk. It reads only a little of each."""
        digest = hashlib.sha256()
        for path in [*self.photos, *self.videos, *self.masks.values()]:
            size = path.stat().st_size
            digest.update(os.fsencode(f"{path.name} {size}"))
            if os.access(path, os.R_OK):
                with path.open("rb") as file:
                    file.seek(size // 2)
                    digest.update(file.read(4096))
        return digest.hexdigest()

    def _places(self) -> list[Path]:
        return [self.root, self.folder] if self.root.is_dir() else [self.root]


def is_bare(path: Path) -> bool:
    """Whether `path` is a video, a photo or a folder, with no camera files of any program."""
    disk, root = Disk(), absolute(path)
    is_media = root.is_file() and (is_video(root) or _is_still(root) or _is_unstitched(root))
    return (is_media or (root.is_dir() and lacks_cameras(disk, root))) and not find_foreign_poses(disk, root)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_source(path: str | os.PathLike[str]) -> Source:
    """The files to use. It decodes only a few photos or frames, so it also serves to describe them."""
    root = absolute(path)
    if not root.exists():
        raise refusal(path, "no such folder or file. Give a folder of photos, or a video.")
    if root.is_dir():
        source = _in_folder(root)
    elif root.is_file() and is_video(root):
        source = Source(root, root.parent, [], [root], {}, [])
    elif _is_unstitched(root):
        raise panorama_refusal(root)
    elif _is_still(root):
        raise refusal(path, f"is one photo, and poses need at least {MIN_PHOTOS}. {GIVE_MORE}")
    else:
        kinds = ", ".join(sorted(VIDEO_SUFFIXES))
        raise refusal(path, f"is neither a folder nor a video ({kinds}). Give the photos' folder, unpacked.")
    if source.videos:
        require("video", printable(f"Reading {source.videos[0].name}"))
    if heic := next(filter(is_heic, source.photos), None):
        require("heic", printable(f"Reading {heic.name}"))
    refuse_panoramas(source.photos, source.videos)
    if foreign := find_foreign_poses(Disk(), root):
        unused = f"the {foreign.program.name} poses in {foreign.file} are not used, nor is their scale"
        source.warnings.append(printable(unused))
    return source


def _in_folder(root: Path) -> Source:
    disk = Disk()
    # Beside images/ lie smaller copies, depth maps and the like. Polycam has all of them in keyframes/.
    usual = filter(None, (disk.folder(root, name) for name in ("images", "keyframes/images")))
    folder = next((folder for folder in usual if any(disk.files_under(folder))), root)
    every = set(disk.files_under(folder))
    companions = companions_among(filter(_is_still, every), folder)
    files = sorted(every - companions, key=_natural_order)

    # Cameras save one photo several times: as JPEG and HEIC or raw, or with a Live Photo's clip.
    photos = [file for file in files if is_photo(file.name)]
    photos = sorted(photos + _without_twin(filter(is_heic, files), photos), key=_natural_order)
    videos = _without_twin(filter(is_video, files), photos)
    raw = _without_twin((file for file in files if file.suffix.lower() in RAW_SUFFIXES), photos)

    if videos and len(photos) < MIN_PHOTOS:
        return Source(root, folder, [], videos, {}, _left_out(photos + raw, "only the video is used"))
    if len(photos) < MIN_PHOTOS:
        if unstitched := next(filter(_is_unstitched, files), None):
            raise panorama_refusal(unstitched)
        found = f"only {len(photos)} photo{'s' * (len(photos) > 1)}" if photos else "no photos and no video"
        cure = "Convert the raw files to JPEG." if raw else GIVE_MORE
        raise refusal(root, f"holds {found}, and poses need at least {MIN_PHOTOS} photos. {cure}")
    if len(photos) > MAX_PHOTOS:
        raise refusal(
            root, f"holds {len(photos):,} photos, and nsss finds poses for {MAX_PHOTOS:,}. Split the scene."
        )
    masks = Masks(disk, root, photos)
    found_masks = {photo: mask for photo in photos if (mask := masks.of(photo) or masks.alpha_of(photo))}
    warnings = _left_out(videos, "videos beside photos are not used")
    warnings += _left_out(raw, "raw files are not used, unless converted to JPEG")
    unused = companions - set(found_masks.values())
    warnings += _left_out(unused, "depth maps, and masks without a photo, are not used")
    if folder != root:
        beside = {root / name for name in disk.files(root) if is_photo(name)}
        warnings += _left_out(beside, f"only the photos in {folder.name}/ are used")
    return Source(root, folder, photos, [], found_masks, warnings)


def _is_still(path: Path) -> bool:
    return is_photo(path.name) or path.suffix.lower() in HEIC_SUFFIXES | RAW_SUFFIXES


def _is_unstitched(path: Path) -> bool:
    return path.suffix.lower() in UNSTITCHED_SUFFIXES


def _without_twin(files: Iterable[Path], photos: list[Path]) -> list[Path]:
    stems = {(photo.parent, folded(photo.stem)) for photo in photos}
    return [file for file in files if (file.parent, folded(file.stem)) not in stems]


def _natural_order(path: Path) -> list[str | int]:
    """9.jpg comes before 10.jpg."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", folded(str(path))))]


def _left_out(files: Iterable[Path], reason: str) -> list[str]:
    names = [file.name for file in sorted(files, key=_natural_order)]
    return [printable(f"{reason}; skipped {first_few(names)}")] if names else []
