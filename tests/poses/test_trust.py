from itertools import combinations

import numpy as np

from nsss.capture.projection import import_pycolmap

pycolmap = import_pycolmap()  # before the modules below would, so that it leaves the signals alone

from nsss.poses import mapping  # noqa: E402
from nsss.poses.features import Features  # noqa: E402
from nsss.poses.trust import agreeing, suspects, trusted  # noqa: E402

RIGHT, WRONG = (np.column_stack([range(50), np.roll(range(50), shift)]) for shift in (0, 1))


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


def posed(photos=3):
    """A model, and features in which each row is the same point."""
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_frames_per_rig=photos, num_points3D=50)
    model = pycolmap.synthesize_dataset(options)
    points = np.array([point.xyz for point in model.points3D.values()])
    images = map(model.image, range(1, photos + 1))
    return model, [features_at([image.project_point(point) for point in points]) for image in images]


def test_a_pair_is_dropped_if_the_poses_contradict_it():
    model, features = posed()
    assert set(agreeing({(0, 1): RIGHT, (1, 2): WRONG, (2, 3): WRONG}, features, model)) == {(0, 1), (2, 3)}


def test_a_corner_where_the_lens_cannot_be_undone_contradicts_nothing():
    model, features = posed()
    model.camera(1).params = [*model.camera(1).params[:3], -0.01]
    features[0].positions[0] = 1e4
    assert np.isnan(model.camera(1).cam_from_img(features[0].positions)[0]).all()
    assert set(agreeing({(0, 1): RIGHT}, features, model)) == {(0, 1)}


def test_a_misplaced_photo_gives_a_model_away_and_one_false_pair_does_not():
    model, features = posed(8)
    believed = dict.fromkeys(combinations(range(8), 2), RIGHT) | {(0, 1): WRONG, (7, 8): WRONG}
    assert suspects(believed, features, model) == set()
    model.frame(3).rig_from_world = model.frame(6).rig_from_world
    assert 2 in suspects(believed, features, model)


def test_a_folded_model_gives_way_to_a_smaller_one_or_to_none(monkeypatch):
    (sound, features), (folded, _) = posed(8), posed(8)
    folded.frame(3).rig_from_world = folded.frame(6).rig_from_world
    sound.deregister_frame(3)
    matches = dict.fromkeys(combinations(range(8), 2), RIGHT)
    monkeypatch.setattr(mapping, "write_database", lambda *_: None)

    def built(*attempts):
        results = iter(attempts)
        monkeypatch.setattr(mapping, "_grown", lambda *_: next(results))
        return mapping.build_models(None, [None] * 8, features, matches, None)

    assert built([sound], [folded], [folded], []) == [sound]
    assert built([], [folded], [sound], []) == built([], [folded], [folded], [sound]) == [sound]
    # Where too few are placed, as many attempts follow from a forward pair.
    folding, failing = [[], [folded], [folded], []], [[], []]
    assert built(*folding, *folding) is None and built(*folding, *failing) is None
    assert built(*failing, *failing) == []
    assert built(*failing, [sound], [sound]) == [sound]
