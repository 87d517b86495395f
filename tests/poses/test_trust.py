import numpy as np

from nsss.capture.projection import import_pycolmap

pycolmap = import_pycolmap()  # before the modules below would, so that it leaves the signals alone

from nsss.poses.features import Features  # noqa: E402
from nsss.poses.trust import agreeing, trusted  # noqa: E402


def features_at(positions):
    return Features(np.array(positions), np.empty(0), np.empty(0))


def both(rows):
    return np.column_stack([rows, rows])


def test_many_matches_in_one_patch_are_believed_only_where_nothing_else_links():
    positions = np.random.default_rng(0).uniform(0, 1000, (4000, 2))
    all_over, patch = both(range(150)), both(np.flatnonzero((positions < 300).all(axis=1)))
    assert len(patch) > 2 * len(all_over)
    wide = {
        (a, b): all_over for start in (0, 5) for a in range(start, start + 5) for b in range(a + 1, start + 5)
    }
    del wide[0, 4]
    matches = wide | {(0, 4): patch, (3, 7): patch}
    assert set(trusted(matches, [features_at(positions)] * 10)) == {*wide, (3, 7)}


def test_a_pair_is_dropped_if_the_poses_contradict_it():
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_frames_per_rig=3, num_points3D=50)
    model = pycolmap.synthesize_dataset(options)
    points = np.array([point.xyz for point in model.points3D.values()])
    features = [features_at([model.image(i).project_point(point) for point in points]) for i in (1, 2, 3)]
    right = both(range(50))
    wrong = np.column_stack([range(50), np.roll(range(50), 1)])
    assert set(agreeing({(0, 1): right, (1, 2): wrong, (2, 3): wrong}, features, model)) == {(0, 1), (2, 3)}
