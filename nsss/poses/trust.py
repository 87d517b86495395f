"""Which pairs to believe. A repeating pattern, as of a carpet or a façade, matches itself in the wrong place.

Such matches may be many, but they lie in one patch. So the model is built from the pairs that match all over,
and each other pair is heard afterwards, if it agrees. A model that is folded all the same gives itself
away, as no one set of poses fits both the true matches and the false ones.
"""

from collections import Counter

import numpy as np
import pycolmap
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from nsss.poses.features import Features
from nsss.poses.pairs import Pair

Matches = dict[Pair, np.ndarray]

CELLS = 16  # along each side of what a photo's features span
# Matches are wide that cover this share of the cells with features. Dense captures can afford the higher bar.
WIDE = 0.15, 0.27
BEST_OF_EACH = 3
MAX_DISAGREEMENT = 8.0  # in working pixels, with room for the drift that a loop gathers
MAX_CONTRADICTED = 0.05  # of the believed matches. Right poses contradict about a hundredth at most


def trusted(matches: Matches, features: list[Features]) -> Matches:
    """The pairs that match widely, each photo's widest few, and as many more as keep linked photos linked."""
    cells = [_cells(found.positions) for found in features]
    occupied = [len(np.unique(each)) for each in cells]
    width = {
        pair: min(
            len(np.unique(cells[i][rows])) / occupied[i] for i, rows in zip(pair, inliers.T, strict=True)
        )
        for pair, inliers in matches.items()
    }
    wide = np.clip(np.quantile([0, *width.values()], 1 / 3), *WIDE)
    widest_first = sorted(matches, key=width.__getitem__, reverse=True)
    ends = np.array(widest_first, int).reshape(-1, 2).T
    backbone = minimum_spanning_tree(
        coo_array((1 + np.arange(len(matches)), ends), (len(features),) * 2)
    ).todok()
    ranks, kept = Counter[int](), {}
    for pair in widest_first:
        if pair in backbone or width[pair] >= wide or min(ranks[i] for i in pair) < BEST_OF_EACH:
            kept[pair] = matches[pair]
        ranks.update(pair)
    return kept


def agreeing(matches: Matches, features: list[Features], model: pycolmap.Reconstruction) -> Matches:
    """The pairs that the model's poses do not contradict."""
    placed = {image_id - 1: model.image(image_id) for image_id in model.reg_image_ids()}

    def agrees(pair: Pair) -> bool:
        if not all(photo in placed for photo in pair):
            return True
        first, second = (placed[photo] for photo in pair)
        here, there = (
            placed[photo].camera.cam_from_img(features[photo].positions[rows])
            for photo, rows in zip(pair, matches[pair].T, strict=True)
        )
        essential = pycolmap.essential_matrix_from_pose(
            second.cam_from_world() * first.cam_from_world().inverse()
        )
        squares = pycolmap.compute_squared_sampson_error(here, there, essential)
        # Where a wide lens cannot be undone the error is NaN, which is no sign of a wrong pose.
        return np.mean(np.sqrt(squares) * first.camera.focal_length > MAX_DISAGREEMENT) < 0.25

    return {pair: inliers for pair, inliers in matches.items() if agrees(pair)}


def suspects(believed: Matches, features: list[Features], model: pycolmap.Reconstruction) -> set[int]:
    """The photos of the pairs that a folded model contradicts. A sound model has none."""
    placed = {image_id - 1 for image_id in model.reg_image_ids()}
    within = {pair: inliers for pair, inliers in believed.items() if placed.issuperset(pair)}
    contradicted = within.keys() - agreeing(within, features, model).keys()
    if sum(len(within[pair]) for pair in contradicted) <= MAX_CONTRADICTED * sum(map(len, within.values())):
        return set()
    return {photo for pair in contradicted for photo in pair}


def _cells(positions: np.ndarray) -> np.ndarray:
    if len(positions) == 0:
        return np.empty(0, int)
    across, down = (
        ((positions - positions.min(axis=0)) / (np.ptp(positions, axis=0) + 1) * CELLS).astype(int).T
    )
    return down * CELLS + across
