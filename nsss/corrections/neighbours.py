"""The exposure to expect of a photo, from those of the training photos around it. No pixel of it is read."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from nsss.capture import View

NEIGHBOURS = 2


def expected_gains(train: Sequence[View], test: Sequence[View], gains: np.ndarray) -> np.ndarray:
    """For the training and then the held-out photos, from the `gains` of the other training photos.

    A photo has neighbours in the sequence and in pose. Each kind counts as much as it helps to predict
    the training photos' own gains, so where exposure jumps about at random, all get the average.
    """
    views, count, logs = [*train, *test], len(gains), np.log(gains)
    if count <= NEIGHBOURS:
        return np.ones((len(views), 3))
    places = {name: place for place, name in enumerate(sorted(view.name for view in views))}
    centres = np.array([view.camera.centre for view in views])
    centres -= centres.mean(axis=0)
    poses = np.c_[
        centres / (np.median(np.linalg.norm(centres, axis=1)) or 1), [v.camera.rotation[2] for v in views]
    ]

    means = []
    for positions in (np.array([[places[view.name]] for view in views]), poses):
        nearest = KDTree(positions[:count]).query(positions, NEIGHBOURS + 1)[1]
        is_self = nearest == np.arange(len(views))[:, None]
        others = np.take_along_axis(nearest, is_self.argsort(axis=1, kind="stable"), axis=1)[:, :NEIGHBOURS]
        means.append(logs[others].mean(axis=1))
    predictors = np.stack(means, axis=-1)
    weights = nnls(predictors[:count].reshape(-1, 2), logs.ravel())[0]
    return np.exp(predictors @ (weights / max(weights.sum() / 1.2, 1)))
