import numpy as np

from nsss.poses.matching import nearest_descriptors
from nsss.poses.pairs import bridging_pairs, likely_pairs, likeness


def ring(count, seen=200, step=40):
    """The descriptors of photos along a closed loop, each sharing most of its points with the next."""
    points = np.random.default_rng(0).gamma(0.6, 40, (count * step, 128)).clip(0, 255).astype(np.uint8)
    return [
        points.take(range(photo * step, photo * step + seen), axis=0, mode="wrap") for photo in range(count)
    ]


def test_pairs_grow_in_step_with_the_photos_and_close_the_loop():
    for count in (40, 120):
        pairs = likely_pairs(likeness(ring(count)))
        assert len(pairs) < 10 * count and {(0, count - 1), (1, count - 1), (0, count - 2)} <= pairs


def test_shuffled_photos_find_their_true_neighbours():
    photos, order = ring(80), np.random.default_rng(1).permutation(80)
    pairs = {frozenset(order[list(pair)]) for pair in likely_pairs(likeness([photos[i] for i in order]))}
    assert all({photo, (photo + gap) % 80} in pairs for photo in range(80) for gap in (1, 2))


def test_only_photos_outside_the_largest_group_get_more_partners():
    linked = [(0, 1), (1, 2), (3, 4)]
    assert bridging_pairs(np.eye(5), linked, {*linked, (2, 3)}) == {(0, 3), (1, 3), (0, 4), (1, 4), (2, 4)}
    assert bridging_pairs(np.eye(5), [*linked, (2, 3)], set()) == set()


def test_descriptors_match_once_and_not_when_ambiguous():
    first = ring(20, seen=700)[0]
    order = np.random.default_rng(2).permutation(700)
    twin = first[5] ^ (np.arange(128) == 0).astype(np.uint8)
    noisy = (first + np.random.default_rng(3).integers(0, 4, first.shape)).clip(0, 255)
    matches = nearest_descriptors(np.vstack([noisy, noisy[9]]), np.vstack([first[order], twin]))
    assert len(matches) == 699 and 5 not in matches[:, 0]
    assert all(order[there] == (9 if here == 700 else here) for here, there in matches)
