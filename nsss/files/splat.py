"""antimatter15's .splat: 32 bytes for each Gaussian, with no header and no view-dependent colour."""

import os
from pathlib import Path

import numpy as np

from nsss.errors import NsssError
from nsss.files.atomic import replacing
from nsss.files.layouts import EXTREME
from nsss.files.quantised import gaussians, to_bytes, unit_quaternions
from nsss.limits import MAX_COMPONENTS
from nsss.parameters import SH_CONSTANT, Components

ROW = np.dtype(
    [("mean", "<f4", 3), ("scale", "<f4", 3), ("colour", "u1", 3), ("opacity", "u1"), ("quaternion", "u1", 4)]
)
MAX_CONSTANT = 0.5 / SH_CONSTANT  # of the constant harmonic: colours are bytes from 0 to 1


def read_splat(path: Path) -> Components:
    count, spare = divmod(path.stat().st_size, ROW.itemsize)
    if spare or not count:
        raise NsssError(
            f"{path} has {path.stat().st_size:,} bytes, where a .splat file has {ROW.itemsize} for each "
            "Gaussian. It is cut short or in another format. Copy or export it again."
        )
    if count > MAX_COMPONENTS:
        raise NsssError(
            f"{path} holds {count:,} Gaussians, and the limit is {MAX_COMPONENTS:,}. Thin it out."
        )
    rows = np.fromfile(path, ROW)
    scales = rows["scale"]
    # With no header, only the numbers can tell another format. In foreign bytes, half the signs are set.
    if rows[:1].tobytes().startswith((b"ply\n", b"ply\r")) or np.signbit(scales).mean() > 0.1:
        raise NsssError(f"{path} is not in the .splat format. Give it the ending of the format that it has.")
    with np.errstate(all="ignore"):
        log_scales = np.log(scales).clip(-EXTREME)
    constant = (rows["colour"] / np.float32(255) - 0.5) / SH_CONSTANT
    quaternions = rows["quaternion"] / np.float32(128) - 1
    return gaussians(rows["mean"], log_scales, quaternions, rows["opacity"], constant[:, None])


def write_splat(path: str | os.PathLike[str], parameters: Components) -> None:
    """The most visible Gaussians come first, since viewers draw a file while it loads."""
    opacities, log_scales = parameters.opacities, parameters.log_scales.clip(-EXTREME, EXTREME)
    rows = np.empty(len(parameters), ROW)
    rows["mean"] = parameters.means
    rows["scale"] = np.exp(log_scales)
    rows["colour"] = to_bytes(parameters.harmonics[:, 0] * (255 * SH_CONSTANT) + 127.5)
    rows["opacity"] = to_bytes(255 * opacities)
    rows["quaternion"] = to_bytes(128 * unit_quaternions(parameters.quaternions) + 128)
    prominence = log_scales.sum(axis=1) + np.log(opacities.clip(1e-9))
    with replacing(path) as file:
        file.write(rows.view((np.void, ROW.itemsize))[np.argsort(-prominence)].view(np.uint8).data)
