"""Which photos are worth matching: a fixed number for each, so that time grows in step with their count.

A photo is paired with its neighbours by name, and with those that look most like it. The second kind closes
loops, and is all that unordered photos have.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nsss.arrays import unit

Pair = tuple[int, int]  # the lower index first

NEIGHBOURS, LOOKALIKES, BRIDGES = 2, 10, 8
# In a video, a frame's lookalikes are mostly its neighbours. A loop is closed by one from far away.
FAR_LOOKALIKES, FAR = 2, 15
FEW_PHOTOS = 20  # every pair of so few is matched
WORDS, TRAINING_FEATURES, TRAINING_ROUNDS = 64, 40_000, 8


def likeness(descriptors: Sequence[np.ndarray]) -> np.ndarray:
    """(photos, photos): cosines between VLAD summaries, over a vocabulary learned from these very photos."""
    each = -(-TRAINING_FEATURES // len(descriptors))
    sample = np.concatenate([rows[:: max(len(rows) // each, 1)] for rows in descriptors]).astype(np.float32)
    words = sample[:: max(len(sample) // WORDS, 1)][:WORDS]
    for _ in range(TRAINING_ROUNDS):
        sums, counts = _sums_by_word(sample, words)
        words = sums / counts.clip(1)
    summaries = np.empty((len(descriptors), words.size), np.float32)
    for summary, rows in zip(summaries, descriptors, strict=True):
        sums, counts = _sums_by_word(rows.astype(np.float32), words)
        summary[:] = unit(sums - counts * words).ravel()
    summaries = unit(summaries)
    return summaries @ summaries.T


def likely_pairs(alike: np.ndarray) -> set[Pair]:
    count = len(alike)
    reach = count if count <= FEW_PHOTOS else NEIGHBOURS
    pairs = {(a, b) for a in range(count) for b in range(a + 1, min(a + 1 + reach, count))}
    for photo, row in enumerate(alike):
        ranked = np.argsort(-row)
        pairs |= _paired(
            photo, [*ranked[: LOOKALIKES + 1], *ranked[abs(ranked - photo) > FAR][:FAR_LOOKALIKES]]
        )
    return pairs


def bridging_pairs(alike: np.ndarray, linked: Collection[Pair], tried: set[Pair]) -> set[Pair]:
    """For each photo outside the largest linked group, the likeliest untried partners in other groups."""
    ends = np.array(list(linked), int).reshape(-1, 2).T
    _, groups = connected_components(coo_array((np.ones(len(linked)), ends), alike.shape), directed=False)
    pairs: set[Pair] = set()
    for photo in np.flatnonzero(groups != np.bincount(groups).argmax()).tolist():
        strangers = [other for other in np.argsort(-alike[photo]).tolist() if groups[other] != groups[photo]]
        pairs |= _paired(
            photo, [b for b in strangers if (min(photo, b), max(photo, b)) not in tried][:BRIDGES]
        )
    return pairs


def _paired(photo: int, others: Iterable[int]) -> set[Pair]:
    return {(min(photo, other), max(photo, other)) for other in map(int, others) if other != photo}


def _sums_by_word(rows: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest = (rows @ words.T - (words * words).sum(axis=1) / 2).argmax(axis=1)
    belongs = np.eye(len(words), dtype=np.float32)[nearest].T
    return belongs @ rows, belongs.sum(axis=1, keepdims=True)
