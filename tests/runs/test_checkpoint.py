"""Checkpoints from earlier releases, and from strangers."""

import io
import json
import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nsss
from nsss.runs.checkpoint import HEADER, load_state, read_checkpoint
from nsss.train.presets import PAPER
from tests.train.runs import is_finite, stop, write_floor

# Left by `stop(floor, folder, 20, components=16)`. If it stops opening, see `checkpoint._migrated`.
VERSION_1 = Path(__file__).with_name("version_1.npz")
VERSION_2 = Path(__file__).with_name("version_2.npz")  # the same at step 25, with both corrections
VERSION_3 = Path(__file__).with_name("version_3.npz")  # as version 1, from a model of 7 steps on all photos


def opened(path):
    return load_state(checkpoint := read_checkpoint(path), checkpoint.config, 2)


@pytest.fixture(scope="module")
def original(floor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    stop(floor, folder, 5, components=16)
    return folder / "checkpoint.npz"


@pytest.fixture
def rewritten(original, tmp_path):
    def rewrite(edit_header=lambda _: None, members=None, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(original) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        header = json.loads(files[HEADER])
        edit_header(header)
        with zipfile.ZipFile(tmp_path / "checkpoint.npz", "w", compression) as archive:
            for name, data in (files | {HEADER: json.dumps(header)} | (members or {})).items():
                archive.writestr(name, data)
        return tmp_path / "checkpoint.npz"

    return rewrite


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_format_1_opens_and_resumes(floor, tmp_path):
    shutil.copy(VERSION_1, tmp_path / "checkpoint.npz")
    steps = []
    model = nsss.fit(floor, None, lambda progress: steps.append(progress.step), output=tmp_path, resume=True)
    assert steps == list(range(21, 61))
    assert len(model) == 16 and is_finite(model)


def test_format_2_opens_with_its_corrections_and_resumes(floor, tmp_path):
    stored = np.load(VERSION_2)["corrections"]
    assert stored[:, 36:].all()
    found = opened(VERSION_2).corrections
    parts = found.values[:, :9], found.last_directions[:, :9], found.step_sizes[:, :2], found.pending[:, :9]
    np.testing.assert_array_equal(np.hstack([found.bases.reshape(-1, 36), *parts]), stored)
    assert found.vignette == 0
    shutil.copy(VERSION_2, tmp_path / "checkpoint.npz")
    assert is_finite(nsss.fit(floor, output=tmp_path, resume=True))
    assert (tmp_path / "corrections.json").exists()


def test_format_3_opens_with_its_records():
    checkpoint = read_checkpoint(VERSION_3)
    assert set(checkpoint.fingerprints) == {"poses", "lenses", "photos", "masks"}
    assert (checkpoint.provenance.earlier_steps, checkpoint.provenance.held_out) == (7, ())
    assert opened(VERSION_3).step == 20


def test_format_3_resumes(tmp_path):
    """Its photos are kept beside it, since another zlib would give the same pixels other bytes."""
    root = write_floor(tmp_path / "data")
    shutil.copytree(VERSION_3.with_name("version_3_photos"), root / "images", dirs_exist_ok=True)
    (tmp_path / "run").mkdir()
    shutil.copy(VERSION_3, tmp_path / "run/checkpoint.npz")
    assert is_finite(nsss.fit(nsss.read_capture(root), output=tmp_path / "run", resume=True))


def test_a_deeply_nested_header_is_refused(rewritten):
    with pytest.raises(nsss.NsssError, match="nested too deeply"):
        read_checkpoint(rewritten(members={HEADER: "[" * 100_000}))


def test_numpy_reads_it_without_pickle(original):
    with np.load(original, allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["parameters"], opened(original).tables.parameters[:1])


def test_a_setting_added_since_takes_the_papers_value(rewritten):
    path = rewritten(lambda header: header["config"].pop("growth"))
    assert read_checkpoint(path).config.growth == PAPER.growth


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda header: header.update(format_version=99), "later nsss"),
        (lambda header: header.update(count=25), "contradicts"),
        (lambda header: header.update(step=-1), "contradicts"),
        (lambda header: header["frame"].update(near=-1), "impossible"),
        (lambda header: header["frame"].update(scale=1e-300), "impossible"),
        (lambda header: header["frame"].update(scale=float("nan")), "impossible"),
        (lambda header: header["frame"].update(centre=[1e300, 0, 0]), "impossible"),
        (lambda header: header["config"].pop("steps"), "lacks the setting steps"),
        (lambda header: header["config"].update(components=10**12), "components cannot be"),
        (lambda h: h.update(count=10**7, config=h["config"] | {"components": 10**7}), "too short"),
        (lambda header: header.update(config=[1]), "damaged"),
        (lambda header: header.clear(), "damaged"),
    ],
)
def test_a_wrong_header_is_refused_before_any_table_is_made(rewritten, edit, words):
    with pytest.raises(nsss.NsssError, match=words):
        read_checkpoint(rewritten(edit))


@pytest.mark.parametrize(
    "array", [np.array([{"pickled": 1}]), np.zeros((2, 3, 16), "f4"), np.full((1, 3, 16), np.nan, "f4")]
)
def test_a_pickled_misshapen_or_nan_table_is_refused(rewritten, array):
    with pytest.raises(nsss.NsssError, match=r"momentum\.npy"):
        opened(rewritten(members={"momentum.npy": npy(array)}))


def test_a_compressed_one_is_refused_since_its_size_bounds_nothing(rewritten):
    with pytest.raises(nsss.NsssError, match="compressed"):
        opened(rewritten(compression=zipfile.ZIP_DEFLATED))


def test_tables_are_never_paired_with_another_checkpoints_header(rewritten):
    checkpoint = read_checkpoint(rewritten())
    rewritten(lambda header: header.update(step=6))
    with pytest.raises(nsss.NsssError, match="was replaced"):
        load_state(checkpoint, checkpoint.config, 2)


def test_damage_is_refused_or_harmless(original, tmp_path):
    data, expected, path, refused = original.read_bytes(), opened(original), tmp_path / "damaged.npz", 0
    for seed in range(300):
        draw, damaged = random.Random(seed), bytearray(data)
        place = draw.choice([draw.randrange(len(data)), -draw.randrange(1, 400)])  # the directory is last
        damaged[place] ^= 1 << draw.randrange(8)
        path.write_bytes(damaged[:place] if seed % 10 == 0 else damaged)
        try:
            state = opened(path)
        except nsss.NsssError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert (state.step, state.count, state.normalisation) == (
                expected.step,
                expected.count,
                expected.normalisation,
            )
            assert all(map(np.array_equal, state.tables, expected.tables))
    assert refused > 150
