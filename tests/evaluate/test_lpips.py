"""LPIPS with its real weights, which the first run fetches."""

import hashlib
import subprocess
import tracemalloc

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

import nsss
from nsss.devices import open_backend
from nsss.evaluate.lpips import INPUT_RANGES, Lpips
from nsss.evaluate.lpips_weights import VGG_FILE, VGG_STAGES, load_weights
from nsss.photo import Photo
from tests.evaluate.pairs import pair

# From the lpips package 0.1.4 on PyTorch 2.13: LPIPS(net="vgg"), with normalize=True for the standard range.
EXPECTED = {
    "standard": {(16, 16): 0.307926, (37, 53): 0.420786, (150, 67): 0.336128, (19, 420): 0.371102},
    "paper": {(16, 16): 0.230589, (37, 53): 0.305642, (150, 67): 0.275257, (19, 420): 0.291425},
}


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="module")
def weights():
    return load_weights(None)


@pytest.fixture(scope="module")
def lpips(weights):
    return Lpips(weights, INPUT_RANGES["standard"], np)


@pytest.fixture
def folder(weights, tmp_path):
    """What a machine with no network is given. The classifier's tensors are not needed."""
    tensors = {
        f"features.{number}.{name}": array
        for numbers, stage in zip(VGG_STAGES, weights, strict=True)
        for number, layer in zip(numbers, stage.convolutions, strict=True)
        for name, array in zip(["weight", "bias"], layer, strict=True)
    }
    save_file(tensors, tmp_path / VGG_FILE)
    return tmp_path


@pytest.fixture
def offline(weights, tmp_path_factory, monkeypatch):
    """An empty cache, no model hub, and no other program to run."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.delattr(subprocess, "Popen")
    return cache


@pytest.mark.parametrize("name", INPUT_RANGES)
def test_it_agrees_with_the_lpips_package(weights, name):
    measure = Lpips(weights, INPUT_RANGES[name], np)
    found = {size: measure(pair(*size)[0], Photo.of(pair(*size)[1])) for size in EXPECTED[name]}
    assert found == pytest.approx(EXPECTED[name], abs=2e-5)


def test_the_gpu_agrees_too(weights, cuda_device):
    (render, photo), found = pair(37, 53), []
    with Lpips(weights, INPUT_RANGES["standard"], open_backend(cuda_device).xp).measuring(
        1, found
    ) as measure:
        measure(render, Photo.of(photo))
    assert found == pytest.approx([EXPECTED["standard"][37, 53]], abs=2e-5)


def test_scores_come_back_in_the_order_of_their_pairs(lpips):
    sizes, found = [(150, 67), (16, 16), (37, 53)], []
    with lpips.measuring(len(sizes), found) as measure:
        for render, photo in (pair(*size) for size in sizes):
            measure(render, Photo.of(photo))
    assert found == pytest.approx([EXPECTED["standard"][size] for size in sizes], abs=2e-5)


def test_identical_pictures_are_no_distance_apart(lpips):
    render, _ = pair(21, 30)
    assert 0 <= lpips(render, Photo.of(render)) < 1e-8


def test_masked_pixels_neither_show_nor_dilute_the_score(lpips):
    (render, colour), mask = pair(37, 160), np.zeros((37, 160), bool)
    mask[:, :32] = True
    found = lpips(render, Photo.of(colour, mask=mask))
    assert lpips(np.where(mask[..., None], render, 255), Photo.of(colour, mask=mask)) == found
    # Beyond 128 columns, they are out of every kept feature's sight.
    assert lpips(render[:, :144], Photo.of(colour[:, :144], mask=mask[:, :144])) == pytest.approx(
        found, abs=2e-5
    )
    mask[:], mask[-1, -1] = False, True  # pooling drops this one
    assert 0 < lpips(render, Photo.of(colour, mask=mask)) < 1


def test_no_whole_feature_map_is_held(weights, monkeypatch):
    monkeypatch.setattr("nsss.evaluate.lpips.BAND_PIXELS", 1000)
    first_stage, (render, colour) = Lpips(weights[:1], (-1, 1), np), pair(1500, 64)
    tracemalloc.start()
    first_stage(render, Photo.of(colour))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1500 * 64 * 64 * 4 / 2


def test_a_folder_needs_no_network(weights, folder, offline):
    found = load_weights(folder)
    assert [stage.linear.tolist() for stage in found] == [stage.linear.tolist() for stage in weights]
    assert not list(offline.iterdir())


def test_the_linear_weights_are_the_lpips_package_s_to_the_bit(weights):
    assert [len(stage.linear) for stage in weights] == [64, 128, 256, 512, 512]
    digest = hashlib.sha256(np.concatenate([stage.linear for stage in weights]).data)
    assert digest.hexdigest() == "9153a2043dccf3b525d4f13db916e93ef040548ea923b6f2100de5ebac141a78"


def test_a_changed_truncated_or_missing_file_is_named(folder):
    contents = bytearray((folder / VGG_FILE).read_bytes())
    contents[-100] ^= 1
    for damaged in contents, contents[:5000]:
        (folder / VGG_FILE).write_bytes(damaged)
        with pytest.raises(nsss.NsssError, match=f"{VGG_FILE} does not hold"):
            load_weights(folder)
    (folder / VGG_FILE).unlink()
    with pytest.raises(nsss.NsssError, match=f"{VGG_FILE} is missing.*hf download"):
        load_weights(folder)


def test_a_failed_fetch_gives_the_cure(offline):
    with pytest.raises(nsss.NsssError, match=r"vgg16\.tv_in1k could not be fetched.*--lpips-weights"):
        load_weights(None)
