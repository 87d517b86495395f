"""Camera poses in formats that nsss does not read. They are named, so that nobody loses them unawares."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nsss.capture.disk import Disk, folded
from nsss.capture.wording import refusal
from nsss.errors import NsssError

HEAD_BYTES = 1 << 20
PHOTOS_IN_AN_EXPORT = re.compile(r"(corrected_)?images(_[0-9]+)?|rgb|color")  # a folder's name, or a video's


class Program(NamedTuple):
    name: str
    files: dict[str, bytes]  # patterns: how a file's path ends, and what its head holds
    way_out: str = "Convert them to a COLMAP model or a transforms.json"


PROGRAMS = [
    Program(
        "Metashape",
        {r"\.xml": rb"<chunk\b[^>]*>\s*<(sensors|cameras)\b", r"\.ps[xz]": b""},
        "Export its cameras in the COLMAP format",
    ),
    Program(
        "RealityScan (RealityCapture)",
        {
            r"\.(csv|txt)": rb"#name\W+x\W+y\W+(alt|z)\W+(heading|yaw|omega)\b",
            r"\.xmp": rb"xcr:(Position|Rotation)\b",
            r"\.r[cs](proj|align)": b"",
        },
        "Export its registration in the COLMAP format",
    ),
    Program(
        "Polycam",
        {r"cameras/[^/]+\.json": rb'"t_00"'},
        "Convert them with nerfstudio's `ns-process-data polycam`",
    ),
    Program(
        "Record3D",
        {r"/metadata(\.json)?": rb'"(poses|initPose|perFrameIntrinsicCoeffs)"\s*:\s*\[', r"\.r3d": rb"\APK"},
        "Convert them with nerfstudio's `ns-process-data record3d`",
    ),
    Program(
        "OpenSfM (OpenDroneMap)",
        {r"/reconstruction[^/]*\.json": rb'"(cameras|shots)"\s*:\s*\{', r"/shots\.geojson": rb'"rotation"'},
        "Convert them with `opensfm export_colmap` or nerfstudio's `ns-process-data odm`",
    ),
    Program(
        "Meshroom",
        {r"(?<!camerainit)\.sfm": rb'"views"', r"\.json": rb'"poseId"', r"/sfm\.abc": b""},
        "Export them with its ExportColmap node",
    ),
    Program("OpenMVG", {r"\.json": rb'"sfm_data_version"', r"/sfm_data\.bin": b""}),
    Program("Pix4D", {r"_calibrated_(camera|external_camera)_parameters\.txt": b""}),
    Program("BlocksExchange", {r"\.xml": rb"(?s)\A.{0,999}<BlocksExchange\b.*<Rotation>"}),
    Program("Bundler", {r"\.out": rb"# Bundle file v"}),
    Program("VisualSFM", {r"\.nvm": rb"NVM_V3"}),
    Program("3d Scanner App", {r"\.json": rb'"cameraPoseARFrame"'}),
    Program("Stray Scanner", {r"/odometry\.csv": rb"\bqw\b"}),
    Program("LLFF", {r"/poses_bounds\.npy": b""}),
    Program("IDR (NeuS)", {r"/cameras(_sphere)?\.npz": b""}),
    Program("MVSNet", {r"_cam\.txt": rb"extrinsic"}),
]
_ANY_FILE = re.compile("|".join(f"{ending}$" for program in PROGRAMS for ending in program.files))


class ForeignPoses(NamedTuple):
    program: Program
    file: Path

    def refusal(self) -> NsssError:
        return refusal(
            self.file,
            f"holds {self.program.name} camera poses, which nsss cannot read. {self.program.way_out}, and "
            "give nsss the result. Or run `nsss poses` on the photos to find new poses, without the scale "
            "and position of these.",
        )


def find_foreign_poses(disk: Disk, path: Path) -> ForeignPoses | None:
    """In the file or folder at an absolute path or, where that is an export's photos or video, beside it."""
    for file in _candidates(disk, path):
        name = folded(file.as_posix())
        if not (_ANY_FILE.search(name) and os.access(file, os.R_OK)):
            continue
        with file.open("rb") as opened:
            head = opened.read(HEAD_BYTES)
        for program in PROGRAMS:
            if any(
                re.search(f"{end}$", name) and re.search(sign, head) for end, sign in program.files.items()
            ):
                return ForeignPoses(program, file)
    return None


def _candidates(disk: Disk, path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from disk.files_under(path)
    elif path.is_file():
        yield path
    if PHOTOS_IN_AN_EXPORT.fullmatch(folded(path.stem)) and os.access(path.parent, os.R_OK):
        for folder in [path.parent, *disk.readable_folders(path.parent)]:
            yield from (folder / name for name in disk.files(folder))
