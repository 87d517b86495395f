"""A depth loss: where a photo shows one of the capture's sparse points, the surface should lie at its depth.

python examples/depth_loss.py data/train
"""

import sys

import numpy as np

import nsss

WEIGHT = 1.0
HIDDEN = 1.2  # a point this many times deeper than the surface is taken to lie behind it


def depth_errors(depth: np.ndarray, camera: nsss.Camera, points: np.ndarray) -> tuple[tuple, np.ndarray]:
    """The pixels that show points, and there the drawn depth's relative error."""
    pixels, depths = camera.pixels_of(points[camera.sees(points)])
    columns, rows = pixels.astype(int).T
    shown = depths < HIDDEN * depth[rows, columns]
    at = rows[shown], columns[shown]
    return at, np.log(depth[at] / depths[shown])


def train(capture: nsss.Capture, steps: int = 2000) -> nsss.Mixture:
    def loss(maps, view):
        value, d_rgb = nsss.photo_loss(maps["rgb"], view)
        at, errors = depth_errors(maps["depth"], view.camera, capture.points)
        weight, d_depth = WEIGHT / max(len(errors), 1), np.zeros_like(maps["depth"])
        np.add.at(d_depth, at, weight * np.sign(errors) / maps["depth"][at])
        return value + weight * np.abs(errors).sum(), {"rgb": d_rgb, "depth": d_depth}

    return nsss.fit(capture, nsss.Config(steps=steps, device="cpu"), loss=loss, channels=("rgb", "depth"))


if __name__ == "__main__":
    capture = nsss.read_capture(sys.argv[1], max_size=400)
    print(f"{nsss.score(train(capture), capture.test).psnr:.2f} dB")
