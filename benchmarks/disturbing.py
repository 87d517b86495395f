"""Captures whose training photos are made worse in known ways. Held-out views stay as they are."""

from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

GAIN, TINT = 0.3, 0.1
CROSSED_SHARE = 0.2
TURN = np.radians(0.3)
SHIFT = TURN / 2  # RMS, as a share of the depth of what a photo shows


def with_gains(capture, folder):
    """Each photo gets an exposure, and each channel a tint: together within ±30%. Highlights clip."""
    random = np.random.default_rng(1)

    def repaint(pixels):
        gain = random.uniform(1 - GAIN, 1 + GAIN) * random.uniform(1 - TINT, 1 + TINT, 3)
        pixels[..., :3] = np.rint(pixels[..., :3] * gain.clip(1 - GAIN, 1 + GAIN)).clip(0, 255)

    return _repainted(capture, folder, repaint)


def with_passers_by(capture, folder):
    """A fifth of the photos get two upright, two-coloured ovals, each over 6% of the picture."""
    random = np.random.default_rng(3)

    def repaint(pixels):
        y, x = np.indices(pixels.shape[:2]) / np.reshape(pixels.shape[:2], (2, 1, 1))
        for _ in range(2 * (random.random() < CROSSED_SHARE)):
            across, down = (x - random.uniform(0.1, 0.9)) / 0.07, (y - random.uniform(0.3, 0.7)) / 0.28
            for half in (down < 0, down >= 0):
                pixels[half & (across**2 + down**2 < 1)] = [*random.integers(10, 230, 3), 255][
                    : pixels.shape[2]
                ]

    return _repainted(capture, folder, repaint)


def with_shaken_poses(capture):
    """Each camera turns by 0.3° about a random axis, and shifts a little."""
    random = np.random.default_rng(2)

    def disturbed(view):
        camera, axis = view.camera, random.normal(size=3)
        rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * TURN).as_matrix() @ camera.rotation
        depths = camera.pixels_of(capture.points)[1][camera.sees(capture.points)]
        centre = camera.centre + random.normal(0, SHIFT / 3**0.5, 3) * (
            np.median(depths) if len(depths) else 0
        )
        return replace(view, camera=replace(camera, rotation=rotation, translation=-rotation @ centre))

    return _changed(capture, disturbed)


def _repainted(capture, folder, repaint):
    def disturbed(view):
        repaint(pixels := np.array(Image.open(view.file.path)))
        path = folder / view.output_name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, compress_level=1)
        return replace(view, file=replace(view.file, path=path))

    return _changed(capture, disturbed)


def _changed(capture, change):
    training = set(capture.train)
    return replace(capture, views=[change(view) if view in training else view for view in capture.views])
