"""A loss of your own: the built-in one, plus a squared error that weighs the picture's middle most.

python examples/custom_loss.py data/train
"""

import sys

import numpy as np

import nsss

WEIGHT = 10.0


def loss(maps, view):
    image, photo = maps["rgb"], view.photo()
    value, d_image = nsss.photo_loss(image, view)

    y, x = (np.linspace(-1, 1, side) for side in image.shape[:2])
    weights = (WEIGHT * np.exp(-np.add.outer(y**2, x**2)) * photo.mask)[..., None] / image.size
    error = image - photo.over(view.background) / 255
    return value + np.sum(weights * error**2), {"rgb": d_image + 2 * weights * error}


def train(capture: nsss.Capture, steps: int = 2000) -> nsss.Mixture:
    trainer = nsss.Trainer(capture, nsss.Config(steps=steps, device="cpu"), loss=loss)
    for progress in trainer:
        if progress.step % 200 == 0:
            print(f"step {progress.step}: loss {progress.loss:.4f}")
    return trainer.model()


if __name__ == "__main__":
    capture = nsss.read_capture(sys.argv[1], max_size=400)
    print(f"{nsss.score(train(capture), capture.test).psnr:.2f} dB")
