"""Tiny runs, and ways to interrupt them."""

import errno
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

import nsss
from nsss.runs.signals import Stopped
from tests.capture import scenes

TINY = nsss.Config(device="cpu", steps=60, components=300)
RUN_FILES = {
    "model.ply",
    "config.toml",
    "checkpoint.npz",
    "log.csv",
    "metrics.json",
    "report.html",
    "corrections.json",
}
RUN_FILES |= {".written.json"}


def write_floor(root, camera_line=None):
    """Three photos of a painted floor, of which a.png is held out, and 150 points on it."""
    scenes.write_photos(root / "images")
    scenes.write_text_model(root / "sparse/0", camera_line=camera_line)
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (150, 2))
    rows = (f"{index} {x} {y} 0 128 128 128 0.5\n" for index, (x, y) in enumerate(places))
    (root / "sparse/0/points3D.txt").write_text("".join(rows))
    return root


def fit(capture, on_step=None, *, output=None, init=None, resume=False, overwrite=False, **settings):
    config = replace(TINY, **settings)
    return nsss.fit(capture, config, on_step, output=output, init=init, resume=resume, overwrite=overwrite)


def stop(capture, output, after, number=signal.SIGINT, **options):
    """Run until a signal that arrives during step `after`."""

    def on_step(progress):
        if progress.step == after - 1:
            signal.raise_signal(number)

    with pytest.raises(Stopped, match=f"after step {after},") as caught:
        fit(capture, on_step, output=output, **options)
    assert caught.value.signal_number == number


def psnr(model, views):
    return nsss.score(model, views, "cpu").psnr


def as_bytes(model):
    return b"".join(array.tobytes() for array in model.arrays().values())


def is_finite(model):
    return all(np.isfinite(array).all() for array in model.arrays().values())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
