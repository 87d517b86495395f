"""The CUDA back end against the CPU's, stage by stage."""

from dataclasses import replace

import numpy as np
import pytest

from nsss.camera import Camera
from nsss.cuda import backend as backend_module
from nsss.cuda.sort import CHUNK
from nsss.cuda.tiles import SPLAT_FLOATS
from nsss.parameters import on_host
from nsss.photo import Photo
from nsss.stages.backend import LOSS_SUMS
from nsss.stages.projection import viewpoint
from tests.cuda.comparing import (
    CAMERA,
    PHOTO,
    assert_matches_cpu,
    results_of,
    train_step,
)
from tests.cuda.emulator.arrays import meter
from tests.cuda.traffic import atomics_per_pair, bytes_per_component
from tests.scenes import random_model, random_photo, subset, tilted_camera
from tests.stages.driving import backend_on, draw, image_of, tables_of

SKY = (0.2, 0.5, 0.9)


@pytest.fixture
def backend(cuda_device):
    return backend_on("cuda")


def unlisted(raster):
    return int(raster.lists.by_depth.length[0] - raster.lists.first_unlisted[0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "gaussian", "blur": 0.3, "compensate": True}, {"cutoff": "t-critical", "near": 3.5}],
    ids=str,
)
def test_each_setting(cuda_device, settings):
    backend = backend_on(cuda_device, settings.get("kernel", "student"))
    assert_matches_cpu(backend, random_model(CAMERA, 200, background=SKY, **settings), CAMERA, PHOTO)


def test_one_back_end_serves_images_of_any_size(backend):
    for count, width, height in [(20, 1, 1), (300, 33, 17), (17, 16, 32), (150, 3, 70), (40, 95, 9)]:
        camera = tilted_camera(width, height)
        assert_matches_cpu(backend, random_model(camera, count), camera, random_photo(camera))


@pytest.mark.parametrize(("masked", "translucent"), [(True, False), (False, True), (True, True)])
def test_masks_and_alpha(backend, masked, translucent):
    photo = random_photo(CAMERA, masked=masked, translucent=translucent)
    assert_matches_cpu(backend, random_model(CAMERA, background=SKY), CAMERA, photo)


def test_a_photo_that_is_all_masked_has_no_loss_and_no_gradient(backend):
    photo = Photo.of(PHOTO.texels[..., :3], mask=np.zeros((CAMERA.height, CAMERA.width), bool))
    results = results_of(backend, random_model(CAMERA), CAMERA, photo)
    assert results.loss == 0
    assert not any(gradient.any() for gradient in results.gradients.values())


@pytest.mark.parametrize(("count", "near"), [(0, 0.2), (50, 100.0)])
def test_nothing_visible_gives_the_background(backend, count, near):
    results_of(backend, random_model(CAMERA), CAMERA, PHOTO)  # leaves lists behind that must not be used
    model = subset(random_model(CAMERA, background=SKY, near=near), slice(count))
    results = assert_matches_cpu(backend, model, CAMERA, PHOTO)
    assert (results.image == np.float32(SKY)).all()


def test_screen_filling_splats_among_small_ones_over_more_tiles_than_a_byte_counts(backend):
    camera = tilted_camera(530, 125)
    model = random_model(camera, 80)
    model.log_scales[::20] += 6
    assert_matches_cpu(backend, model, camera, random_photo(camera))


def test_thousands_of_splats_in_one_tile(backend):
    camera = tilted_camera(16, 16)
    model = random_model(camera, 2 * CHUNK + 5, sizes=(0.5, 2), opacities=(-0.03, 0.05), overhang=0)
    results = assert_matches_cpu(backend, model, camera, random_photo(camera))
    assert np.count_nonzero(results.gradients["raw_opacities"]) > 0.8 * len(model)


def test_opaque_splats_hide_what_lies_behind(backend):
    model = random_model(CAMERA, 400, sizes=(8, 15), opacities=(0.9, 0.999))
    results = assert_matches_cpu(backend, model, CAMERA, PHOTO)
    assert np.count_nonzero(results.gradients["raw_opacities"]) < 0.8 * len(model)


def test_equal_depths_go_in_the_order_of_the_components(backend):
    camera = Camera(40, 24, 32.0, 32.0, 20.0, 12.0)
    model = random_model(camera, 300)
    model.means[:, 2] = np.round(model.means[:, 2])
    assert_matches_cpu(backend, model, camera, random_photo(camera))


def test_components_that_are_not_finite_are_left_out(backend):
    model = random_model(CAMERA)
    model.means[0], model.means[1, 0], model.quaternions[2] = np.nan, np.inf, np.nan
    images = [
        results_of(backend, each, CAMERA, PHOTO).image for each in (model, subset(model, slice(3, None)))
    ]
    np.testing.assert_array_equal(*images)


@pytest.mark.parametrize("room", [1, 19, 400])
def test_pairs_that_outgrow_their_buffer_give_the_same_results_and_a_warning(
    cuda_device, monkeypatch, room, caplog
):
    model = random_model(CAMERA, 300)
    model.log_scales[::50] += 3
    expected = results_of(backend_on("cuda"), model, CAMERA, PHOTO)
    monkeypatch.setattr(backend_module, "MIN_PAIRS", room)
    monkeypatch.setattr(backend_module, "MAX_PAIRS", room)
    cramped = backend_on("cuda")
    found = assert_matches_cpu(cramped, model, CAMERA, PHOTO)
    assert unlisted(found.raster) > 0
    results_of(cramped, model, CAMERA, PHOTO)
    assert len(caplog.messages) == 1 and "much more slowly" in caplog.text
    np.testing.assert_array_equal(found.image, expected.image)


def test_an_overflow_in_training_is_mended_within_a_few_steps(backend, monkeypatch, caplog):
    monkeypatch.setattr(backend_module, "STEPS_BETWEEN_FITS", 2)
    small, large = random_model(CAMERA, 500, sizes=(0.2, 0.5)), random_model(CAMERA, 500, sizes=(12, 20))
    train_step(backend, tables_of(small, backend), small)
    tables = tables_of(large, backend)
    assert unlisted(train_step(backend, tables, large)) > 0
    assert unlisted(train_step(backend, tables, large)) == 0
    assert not caplog.messages


def test_many_more_components_than_before_do_not_overflow(backend):
    for model in (random_model(CAMERA, 1), random_model(CAMERA, 500, sizes=(12, 20))):
        assert unlisted(train_step(backend, tables_of(model, backend), model)) == 0


def test_no_tile_is_lost_when_listing_finds_more_than_counting_did(cuda_device, monkeypatch):
    """Two kernels may round one edge differently. Moving splats between them exaggerates that."""
    model = random_model(CAMERA, 1000, opacities=(0.02, 0.1))

    def image():
        backend = backend_on("cuda")
        table = tables_of(model, backend).parameters
        splats = backend.project(table, len(model), [viewpoint(CAMERA, model.settings)])
        splats.rows.reshape(-1, SPLAT_FLOATS)[:, 0] += 0.9
        return image_of(backend.rasterise(splats, SKY), CAMERA)

    listed = image()
    monkeypatch.setattr(backend_module, "MIN_PAIRS", 1)
    monkeypatch.setattr(backend_module, "MAX_PAIRS", 1)
    np.testing.assert_array_equal(listed, image())


@pytest.mark.parametrize("lazy_colour", [True, False])
@pytest.mark.parametrize("burn_in", [True, False])
def test_an_update_matches_the_cpu_in_every_table(backend, burn_in, lazy_colour):
    cameras = [CAMERA, replace(CAMERA, cx=CAMERA.cx + 30), CAMERA]  # so that some go out of sight, and return
    model = random_model(CAMERA, 150, overhang=0.5)
    model.raw_opacities[::5] *= 0.005  # faint enough to feel friction and noise
    results = []
    for each in (backend, backend_on("cpu")):
        tables = tables_of(model, each, 1)
        for step, camera in enumerate(cameras, 1):
            train_step(each, tables, model, camera, step=step, burn_in=burn_in, lazy_colour=lazy_colour)
        results.append([on_host(table).transpose(1, 0, 2).reshape(table.shape[1], -1) for table in tables])
    for found, expected in zip(*results, strict=True):
        assert not found[:, len(model) :].any()
        errors = np.linalg.norm(found - expected, axis=1)
        assert (errors <= 2e-3 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize(("camera", "launches"), [(CAMERA, 26), (tilted_camera(16 * 257, 1), 29)])
def test_an_ordinary_step_only_queues_work(emulated_gpu, camera, launches):
    backend, model, photo = (
        backend_on("cuda", view_gradients=False),
        random_model(camera),
        random_photo(camera),
    )
    tables, sums = tables_of(model, backend, 1), backend.zeros((LOSS_SUMS,))
    train_step(backend, tables, model, camera, photo)
    meter.clear()
    train_step(backend, tables, model, camera, photo, step=2, sums=sums)
    assert +meter == {"launches": launches}


def test_a_shard_s_buffers_do_not_follow_every_rise_in_its_splats(emulated_gpu):
    backend, model = backend_on("cuda"), random_model(CAMERA, 330)
    table = tables_of(model, backend, 1).parameters
    views = [viewpoint(CAMERA, model.settings)]
    splats = [backend.pack(table, count, views)[0] for count in range(300, 331, 5)]
    assert len({len(each) for each in splats}) > 4 and len({each.data.ptr for each in splats}) == 2


def test_photos_are_kept_while_they_fit_and_go_before_anything_fails(emulated_gpu):
    backend, model, memory = backend_on("cuda"), random_model(CAMERA), emulated_gpu.memory
    tables = tables_of(model, backend, 1)
    train_step(backend, tables, model)
    photos = [replace(PHOTO) for _ in range(40)]
    memory.total = (memory.used + 20 * PHOTO.texels.nbytes) * 4 // 3

    def uploads_in_a_round():
        meter.clear()
        for photo in photos:
            backend._photos.texels(photo)
        assert not meter["waits"]
        return meter["uploads"]

    assert uploads_in_a_round() == 40
    assert 19 <= uploads_in_a_round() <= 21
    backend.zeros(((backend.free_bytes() + PHOTO.texels.nbytes) // 4,))
    assert uploads_in_a_round() == 40


def test_a_photo_that_no_longer_exists_leaves_the_device(emulated_gpu):
    backend, model, photo = backend_on("cuda"), random_model(CAMERA), replace(PHOTO)
    train_step(backend, tables := tables_of(model, backend, 1), model, photo=photo)
    with_photo = emulated_gpu.memory.used
    del photo
    assert emulated_gpu.memory.used == with_photo - PHOTO.texels.nbytes
    train_step(backend, tables, model, step=2)


def test_the_colour_of_an_unseen_component_is_neither_read_nor_written(emulated_gpu):
    geometry, momentum, tile_count = 4 * 12, 4 * 3, 4
    moved = bytes_per_component(visible=False, lazy_colour=True)
    assert moved["project"][0] <= geometry
    assert moved["update"] == (3 * geometry + momentum + tile_count, 3 * geometry + momentum)


def test_a_splat_takes_at_most_one_atomic_from_each_warp_of_a_tile(emulated_gpu):
    assert 1 <= atomics_per_pair() <= 2


def test_sums_do_not_leak_between_steps_and_gradients(backend):
    small, large = random_model(CAMERA, 20), random_model(CAMERA, 300)
    for trained, differentiated in [(small, large), (large, small), (large, large)]:
        train_step(backend, tables_of(trained, backend, 1), trained)
        for _ in range(2):
            assert_matches_cpu(backend, differentiated, CAMERA, PHOTO)


def test_a_full_device_raises_memory_error(backend):
    with pytest.raises(MemoryError):
        backend.zeros((backend.free_bytes() // 2,))


def test_with_little_memory_the_pairs_stay_small_and_the_picture_right(emulated_gpu):
    backend, model = backend_on("cuda"), random_model(CAMERA, 500, sizes=(12, 20))
    table = tables_of(model, backend, 1).parameters
    draw(backend, table, 1, CAMERA, model.settings)
    emulated_gpu.memory.total = emulated_gpu.memory.used + 50_000
    image = image_of(draw(backend, table, len(model), CAMERA, model.settings), CAMERA)
    assert backend._pairs.capacity == backend_module.MIN_PAIRS < backend._most_pairs.get()[0]
    np.testing.assert_allclose(image, results_of(backend_on("cpu"), model, CAMERA, PHOTO).image, atol=2 / 255)
