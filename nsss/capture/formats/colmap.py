"""A folder that holds one COLMAP model.

Newer versions' rigs and frames files are not needed: the images file still holds each photo's whole pose.
"""

from functools import partial
from pathlib import Path

from nsss.capture.cloud import Cloud, read_ply_cloud
from nsss.capture.disk import Disk
from nsss.capture.formats import colmap_binary, colmap_text
from nsss.capture.listing import Listing
from nsss.capture.wording import CaptureWarning, refusal, refuse_pointer

FORMATS = {".bin": ("COLMAP binary", colmap_binary), ".txt": ("COLMAP text", colmap_text)}
CLOUD_READERS = {".bin": colmap_binary.read_cloud, ".txt": colmap_text.read_cloud, ".ply": read_ply_cloud}


def model_files(disk: Disk, folder: Path) -> list[Path]:
    """The cameras and images files that a folder holds."""
    names = [stem + suffix for suffix in FORMATS for stem in ("cameras", "images")]
    return [path for name in names if (path := disk.file(folder, name))]


def read_model(disk: Disk, folder: Path, photo_folders: list[Path]) -> Listing:
    present = {path.name.lower(): path for path in model_files(disk, folder)}
    complete = [suffix for suffix in FORMATS if {f"cameras{suffix}", f"images{suffix}"} <= present.keys()]
    if not complete:
        raise refusal(
            folder,
            "expected cameras.bin with images.bin, or cameras.txt with images.txt, "
            f"found only {' and '.join(present)}. Copy the whole model.",
        )
    suffix = complete[0]
    for stem in ("cameras", "images"):
        refuse_pointer(present[stem + suffix])
    title, reader = FORMATS[suffix]
    entries, warnings = reader.read_poses(
        present[f"images{suffix}"], reader.read_lenses(present[f"cameras{suffix}"])
    )
    if len(complete) > 1:
        message = f"{folder} holds a binary and a text model; as in COLMAP, the binary one is used"
        warnings.append(CaptureWarning("other-models", message))
    return Listing(
        title, folder, entries, partial(_read_cloud, disk, folder, suffix), photo_folders, warnings
    )


def _read_cloud(disk: Disk, folder: Path, model_suffix: str) -> Cloud:
    """The first points file that holds any: exporters that write a PLY often leave an empty one too."""
    warnings = []
    for suffix in sorted(CLOUD_READERS, key=lambda suffix: suffix != model_suffix):
        path = disk.file(folder, f"points3D{suffix}")
        if path:
            refuse_pointer(path)
        cloud = CLOUD_READERS[suffix](path) if path else Cloud()
        warnings += cloud.warnings
        if len(cloud.points):
            break
    return Cloud(cloud.points, cloud.colours, warnings)
