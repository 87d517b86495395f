"""Which features of two photos show the same points."""

import numpy as np
import pycolmap

from nsss.arrays import unit
from nsss.poses.features import Features

MAX_RATIO = 0.8  # of the distances to the nearest descriptor and to the next
MIN_COSINE = 0.765
MIN_MATCHES = 15
MIN_MOVEMENT = 0.5  # in pixels. What stays put is a date stamp, a logo or a part of the vehicle
FLAT = 0.85  # the share of a pair's matches that one homography fits, where it shows no depth
ROWS_AT_ONCE = 512
RANSAC = {
    "max_error": 2.0,
    "min_inlier_ratio": 0.25,
    "confidence": 0.999,
    "min_num_trials": 20,
    "max_num_trials": 2_000,
    "random_seed": 0,
}


def verified_matches(first: Features, second: Features) -> np.ndarray | None:
    """(n, 2) feature numbers that agree with one epipolar geometry, if there are enough."""
    if min(len(first.positions), len(second.positions)) < MIN_MATCHES:
        return None
    matches = nearest_descriptors(first.descriptors, second.descriptors)
    here, there = first.positions[matches[:, 0]], second.positions[matches[:, 1]]
    moved = np.linalg.norm(here - there, axis=1) > MIN_MOVEMENT
    if moved.sum() < MIN_MATCHES:
        return None
    options = pycolmap.RANSACOptions(**RANSAC)
    found = pycolmap.estimate_fundamental_matrix(
        here[moved], there[moved], options, use_sampson_refinement=False
    )
    return matches[moved][found["inlier_mask"]] if found and found["num_inliers"] >= MIN_MATCHES else None


def shows_depth(first: Features, second: Features, matches: np.ndarray) -> bool:
    """Whether near and far things moved differently. Otherwise one homography fits the matches."""
    here, there = first.positions[matches[:, 0]], second.positions[matches[:, 1]]
    options = pycolmap.RANSACOptions(**RANSAC | {"min_inlier_ratio": FLAT})
    found = pycolmap.estimate_homography_matrix(here, there, options)
    return not found or found["num_inliers"] < FLAT * len(matches)


def nearest_descriptors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, 2) row numbers, each used once at most, by Lowe's ratio test. The search is a matrix product."""
    first, second = unit(first.astype(np.float32)), unit(second.astype(np.float32))
    nearest = np.empty(len(first), np.intp)
    best, runner_up = np.empty((2, len(first)), np.float32)
    for start in range(0, len(first), ROWS_AT_ONCE):
        block = slice(start, start + ROWS_AT_ONCE)
        cosines = first[block] @ second.T
        nearest[block] = cosines.argmax(axis=1)
        winners = np.arange(len(cosines)), nearest[block]
        best[block], cosines[winners] = cosines[winners], -1
        runner_up[block] = cosines.max(axis=1)
    # Between unit vectors, the squared distance is 2 − 2 cos.
    rows = np.flatnonzero((1 - best < MAX_RATIO**2 * (1 - runner_up)) & (best > MIN_COSINE))
    rows = rows[np.argsort(-best[rows])]
    rows = rows[np.unique(nearest[rows], return_index=True)[1]]
    return np.column_stack([rows, nearest[rows]]).astype(np.uint32)
