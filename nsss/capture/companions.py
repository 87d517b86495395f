"""Pictures that accompany photos and are none themselves: masks, and depth, normal and confidence maps."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from nsss.capture.disk import Disk, by_size, folded, is_photo, without_photo_suffix
from nsss.capture.wording import refusal

MASK = "dynamic_mask|mask"
MAP = "alpha|depth|disp|disparity|normal|conf|confidence|seg|segmentation"
LAYER = "[._@#!]"  # RealityScan starts a layer's folder with one of these
MASK_FOLDER = re.compile(rf"{LAYER}?(?:image_)?masks?(?:_([0-9]+))?")
MAP_FOLDER = re.compile(rf"{LAYER}texture[0-9]*|(?:.*[._@#! -])?(?:{MAP}|mask)s?(?:[_ -]?(?:maps?|[0-9]+))?")
# JPEGs in these are photos: a rig's normal/ beside its wide/, or the frames of a video's segments.
AMBIGUOUS_FOLDER = re.compile(r"(?:.*[._ -])?(?:normal|alpha|seg|conf)[_ -]?[0-9]*")
# a.jpg.mask, a_mask, dynamic_mask_a, depth_00001, and Blender's r_0_depth_0001, all without their suffix.
MARKED_STEMS = [
    re.compile(rf"(?P<photo>.+?)[._ -](?P<mark>{MASK}|{MAP}|texture)s?(?:_?[0-9]+)?"),
    re.compile(rf"(?P<mark>{MASK}|{MAP})s?(?:[._ -]|(?=[0-9]))(?P<photo>.+)"),
]
MASK_STEM = re.compile(rf"(.+?)[._ -](?:{MASK})|(?:{MASK})[._ -](.+)")


def white_is_ignored(mask: Path) -> bool:
    """instant-ngp paints what to leave out. COLMAP, nerfstudio, RealityScan and Brush paint what to keep."""
    return folded(mask.name).startswith("dynamic_mask_")


def companions_among(files: Iterable[Path], folder: Path) -> set[Path]:
    """Those of the files under `folder` that are masks or maps.

    A word in a file's name counts only once some such file has a photo beside it, for people do
    photograph masks, and call their photos mask_001.jpg.
    """
    files = list(files)
    names = {(file.parent, folded(file.name)) for file in files}
    found, plain, marked = set(), set(), defaultdict(list)
    for file in files:
        stem = without_photo_suffix(folded(file.name))
        folders = file.parent.relative_to(folder).parts if file.is_relative_to(folder) else ()
        is_lossy = file.suffix.lower() in (".jpg", ".jpeg", ".heic")
        in_map_folder = any(
            MAP_FOLDER.fullmatch(name) and not (is_lossy and AMBIGUOUS_FOLDER.fullmatch(name))
            for name in map(folded, folders)
        )
        is_colmaps_mask = file.suffix.lower() == ".png" and (file.parent, stem) in names
        if in_map_folder or is_colmaps_mask or re.fullmatch(f"{MASK}|{MAP}", stem):
            found.add(file)
        elif match := next(filter(None, (pattern.fullmatch(stem) for pattern in MARKED_STEMS)), None):
            photo = without_photo_suffix(match["photo"])
            marked[match.re, match["mark"]].append((file, {photo} if is_lossy else {photo, _numbers(photo)}))
            plain.add((file.parent, stem))  # mask_001.jpg may have a mask of its own
        else:
            plain |= {(file.parent, stem), (file.parent, _numbers(stem))}
    for group in marked.values():
        if any((file.parent, key) in plain for file, keys in group for key in keys if key):
            found |= {file for file, _ in group}
    return found


def _numbers(stem: str) -> str:
    """What ties depth_00001 to frame_00001. Its slashes set it apart from any stem."""
    return "".join(f"/{number}" for number in re.findall("[0-9]+", stem))


class Masks:
    """Finds each photo's mask: beside it, or in a folder of masks anywhere from there up to the capture's."""

    def __init__(self, disk: Disk, capture_folder: Path, photos: Iterable[Path]) -> None:
        self.disk, self.capture_folder, self.photos = disk, capture_folder, set(photos)
        self.folders_in, self._index = cache(self._folders_in), cache(self._masks_by_photo)
        self._namesakes = Counter(place for photo in self.photos for place in self._places(photo))

    def of(self, photo: Path, listed_name: str = "") -> Path | None:
        """`listed_name` is the model's name for the photo, whose suffix may have changed since."""
        folders = [
            self.disk.folder(masks, posixpath.dirname(name))
            for masks, name in self._places(photo)
            if self._namesakes[masks, name] == 1
        ]
        spellings = [photo.name, posixpath.basename(listed_name), photo.stem]
        for folder in filter(None, [*folders, photo.parent]):
            index = self._index(folder, folder == photo.parent)
            if fits := next(filter(None, (index.get(folded(spelling)) for spelling in spellings)), None):
                fits = [fit for fit in fits if photo.stem in fit] or fits
                fits = [fit for fit in fits if fit.lower().endswith(".png")] or fits
                if len(fits) > 1:
                    raise refusal(folder / fits[0], f"this mask has a rival, {fits[1]}. Keep one of them.")
                return folder / fits[0]
        return None

    def alpha_of(self, photo: Path) -> Path | None:
        """instant-ngp keeps a photo's alpha beside it, as a.png.alpha.png or a.alpha.png."""
        fits = (self.disk.photos(photo.parent, f"{name}.alpha") for name in (photo.name, photo.stem))
        return next((file for files in fits for file in files if file not in self.photos), None)

    def unused(self, used: set[Path | None]) -> list[Path]:
        """Of the full-size masks, those that belong to no photo."""
        parents = {photo.parent for photo in self.photos}
        above = {self.capture_folder, *(folder for parent in parents for folder in self._above(parent))}
        folders = [masks for folder in above for masks in self.folders_in(folder)[:1]]
        pictures = {path for folder in folders for path in self.disk.photos_under(folder)}
        for parent in parents:
            beside = companions_among((parent / name for name in self.disk.files(parent)), parent)
            pictures |= {path for path in beside if is_photo(path.name) and "mask" in folded(path.name)}
        return sorted(pictures - self.photos - set(filter(None, used)))

    def _above(self, folder: Path) -> list[Path]:
        inside = [above for above in (folder, *folder.parents) if above.is_relative_to(self.capture_folder)]
        return inside or [folder, folder.parent, self.capture_folder]

    def _places(self, photo: Path) -> Iterator[tuple[Path, str]]:
        """Each folder of masks, with each ending of the photo's path that it might repeat, longest first."""
        for above in self._above(photo.parent):
            for masks in self.folders_in(above):
                parts = photo.relative_to(above).parts if photo.is_relative_to(above) else photo.parts[-2:]
                yield from ((masks, "/".join(parts[start:])) for start in range(len(parts)))

    def _folders_in(self, parent: Path) -> list[Path]:
        """Those with the largest pictures come first."""
        inner = filter(None, [*self.disk.readable_folders(parent), self.disk.folder(parent, ".mask")])
        return by_size(inner, MASK_FOLDER)

    def _masks_by_photo(self, folder: Path, holds_photos: bool) -> dict[str, list[str]]:
        """A folder's masks, each under the name or the stem of its photo."""
        index = defaultdict(list)
        for name in self.disk.files(folder):
            stem = without_photo_suffix(folded(name))
            if folder / name in self.photos or not (is_photo(name) or stem.endswith(".mask")):
                continue
            if match := MASK_STEM.fullmatch(stem):
                index[match[1] or match[2]].append(name)
            if not holds_photos or (is_photo(stem) and name.lower().endswith(".png")):
                index[stem].append(name)
        return index
