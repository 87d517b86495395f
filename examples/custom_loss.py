"""A loss of your own: the built-in one, plus itself again on the picture's middle, where the subject is.

python examples/custom_loss.py data/train
"""

import sys

import numpy as np

import nsss

WEIGHT = 4.0


def loss(maps, view):
    image, photo = maps["rgb"], view.photo()
    value, d_image = nsss.photo_loss(image, view)

    y, x = (np.linspace(-1, 1, side) for side in image.shape[:2])
    in_middle = np.add.outer(y**2, x**2) < 0.5
    middle = nsss.View.of(view.name, view.camera, photo.over(view.background), photo.mask & in_middle)
    middle_value, d_middle = nsss.photo_loss(image, middle)
    return value + WEIGHT * middle_value, {"rgb": d_image + WEIGHT * d_middle}


def train(capture: nsss.Capture, steps: int = 2000) -> nsss.Mixture:
    trainer = nsss.Trainer(capture, nsss.Config(steps=steps, device="cpu"), loss=loss)
    for progress in trainer:
        if progress.step % 200 == 0:
            print(f"step {progress.step}: loss {progress.loss:.4f}")
    return trainer.model()


if __name__ == "__main__":
    capture = nsss.read_capture(sys.argv[1], max_size=400)
    print(f"{nsss.score(train(capture), capture.test).psnr:.2f} dB")
