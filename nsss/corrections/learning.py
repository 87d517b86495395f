"""What training learns about each photo: a change to its pose, a gain on each colour, and vignetting.

A photo may come only a dozen times in a run, too few for Adam. So each photo has a step size for its pose and
one for its gains. Once an epoch it steps that far down the gradient, and the size grows while the gradient
keeps its direction. On a photo that is right already, the direction flips and the size dies away.

The model could follow any change that all photos share, so the corrections are anchored to have none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from nsss.camera import Camera
from nsss.config import Config
from nsss.corrections.pose_metric import pixel_bases, without_shared_motion
from nsss.exposures import Exposure
from nsss.parameters import Array

# The columns of a flattened `ViewGradient`.
POSE, GAINS, VIGNETTE, COLUMNS = slice(0, 6), slice(6, 9), slice(9, 10), 10
WIDTHS = 36, COLUMNS, COLUMNS, 3, COLUMNS  # of the fields of `Corrections`
ROW_NUMBERS = sum(WIDTHS)


class StepSizes(NamedTuple):
    first: float  # times the first gradient's length
    least: float
    most: float


POSE_STEP_SIZES = StepSizes(35.0, 1e-3, 1.0)  # in pixels of image motion
GAIN_STEP_SIZES = StepSizes(1.0, 1e-4, 0.15)  # in the gains' logarithms
VIGNETTE_STEP_SIZES = StepSizes(20.0, 1e-3, 0.2)
# The model can imitate either, and these pulls towards none let it keep what is truly the scene's.
GAIN_PRIOR, VIGNETTE_PRIOR = 0.2, 0.008
MAX_VIGNETTE = 2.0
COOLDOWN = 0.4  # the last share of the run, over which the steps shrink to nothing
# After this share of the run and these epochs, a pose that has moved by fewer pixels is taken to be right.
POSE_TRIAL, TRIAL_EPOCHS, LEAST_POSE_CHANGE = 0.3, 3, 0.4
MAX_LOG_GAIN = 2.0  # a black photo would otherwise take its gain down without end
STEADY = 0.3  # a step size is multiplied by exp(the cosine between its photo's last two gradients − this)


@dataclass(eq=False)
class Corrections:
    """Arrays with a row for each training photo. Every rank holds the same, but for `pending`."""

    bases: np.ndarray  # (photos, 6, 6): each column is a change of pose that moves the image by a pixel
    values: np.ndarray  # (photos, 10): the pose's change in that basis, log gains, the vignetting
    last_directions: np.ndarray  # (photos, 10): the last gradient's direction, for each of those three
    step_sizes: np.ndarray  # (photos, 3): 0 before the first
    pending: Array  # (photos, 10), on the device: this rank's share of the gradients since the last round

    @classmethod
    def none_yet(cls, cameras: Sequence[Camera], points: np.ndarray) -> "Corrections":
        return cls(pixel_bases(cameras, points), *(np.zeros((len(cameras), width)) for width in WIDTHS[1:]))

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Corrections":
        bases, *others = (part.copy() for part in np.hsplit(rows, np.cumsum(WIDTHS[:-1])))
        return cls(bases.reshape(-1, 6, 6), *others)

    def as_rows(self) -> np.ndarray:
        """One (photos, ROW_NUMBERS) array, for a checkpoint. `pending` must be on the host."""
        return np.hstack(
            [self.bases.reshape(-1, 36), self.values, self.last_directions, self.step_sizes, self.pending]
        )

    def start_from(self, exposures: Sequence[Exposure]) -> None:
        self.values[:, GAINS] = np.log([exposure.gain for exposure in exposures])
        self.values[:, VIGNETTE] = max(exposure.vignette for exposure in exposures)

    @property
    def vignette(self) -> float:
        """All photos share it."""
        return float(self.values[0, VIGNETTE.start])

    def gains(self) -> np.ndarray:
        """(photos, 3), with a mean of 1 in each channel: the model has the colours of the average photo."""
        gains = np.exp(self.values[:, GAINS])
        return gains / gains.mean(axis=0)

    def cameras(self, given: Sequence[Camera], scale: float = 1.0) -> list[Camera]:
        """The refined cameras. `scale` is the length of their unit in normalised coordinates."""
        if not self.values[:, POSE].any():
            return list(given)
        rotvecs, translations = np.hsplit(np.einsum("pij,pj->pi", self.bases, self.values[:, POSE]), 2)
        rotations = Rotation.from_rotvec(rotvecs).as_matrix() @ [camera.rotation for camera in given]
        return [
            replace(camera, rotation=rotation, translation=-rotation @ (camera.centre + translation / scale))
            for camera, rotation, translation in zip(given, rotations, translations, strict=True)
        ]

    def add(self, photos: Sequence[int], gradients: Array) -> None:
        """This does not wait for a GPU."""
        for photo, gradient in zip(photos, gradients, strict=True):
            self.pending[photo] += gradient

    def learn(self, gradients: np.ndarray, cameras: Sequence[Camera], config: Config, step: int) -> None:
        """Take a step from the sum of every rank's `pending`, once `step` photos have been seen."""
        self.pending.fill(0)
        gradients = np.where(np.isfinite(gradients).all(axis=1, keepdims=True), gradients, 0.0)
        values, progress = self.values, step / config.steps

        def moved(part: slice, slopes: np.ndarray, column: int, limits: StepSizes) -> np.ndarray:
            moves = _descend(slopes, self.last_directions[:, part], self.step_sizes[:, column], limits)
            return values[:, part] + moves * min((1 - progress) / COOLDOWN, 1)

        if config.refine_poses:
            slopes = np.einsum("pij,pi->pj", self.bases, gradients[:, POSE])
            on_trial = step <= max(POSE_TRIAL * config.steps, TRIAL_EPOCHS * len(cameras))
            is_off = (np.linalg.norm(values[:, POSE], axis=1) >= LEAST_POSE_CHANGE) | on_trial
            is_off |= is_off.mean() > 0.5  # among many bad poses, a small change is part of the cure
            changes = moved(POSE, slopes, 0, POSE_STEP_SIZES) * is_off[:, None]
            values[:, POSE] = without_shared_motion(changes, self.bases, cameras) * is_off[:, None]
        if config.exposure and (seen := np.count_nonzero(gradients, axis=1) > 0).any():
            slopes = (gradients[:, GAINS] * self.gains() + GAIN_PRIOR * values[:, GAINS]) * seen[:, None]
            slopes[seen] -= slopes[seen].mean(axis=0)  # that all of it is too dark is for the model to learn
            values[:, GAINS] = moved(GAINS, slopes, 1, GAIN_STEP_SIZES).clip(-MAX_LOG_GAIN, MAX_LOG_GAIN)
            slopes = gradients[seen, VIGNETTE].mean() + VIGNETTE_PRIOR * values[:, VIGNETTE]
            values[:, VIGNETTE] = moved(VIGNETTE, slopes, 2, VIGNETTE_STEP_SIZES).clip(0, MAX_VIGNETTE)


def _descend(
    slopes: np.ndarray, last_directions: np.ndarray, step_sizes: np.ndarray, limits: StepSizes
) -> np.ndarray:
    """Each photo's move. It updates `last_directions` and `step_sizes`, but for photos that have no slope."""
    lengths = np.linalg.norm(slopes, axis=1)
    directions = slopes / np.maximum(lengths, 1e-30)[:, None]
    cosines = np.sum(directions * last_directions, axis=1)
    wanted = np.where(step_sizes > 0, step_sizes * np.exp(cosines - STEADY), limits.first * lengths)
    moving = lengths > 0
    step_sizes[moving], last_directions[moving] = (
        wanted[moving].clip(limits.least, limits.most),
        directions[moving],
    )
    return -step_sizes[:, None] * directions


def learns_corrections(config: Config) -> bool:
    return config.exposure or config.refine_poses
