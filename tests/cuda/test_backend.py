"""The CUDA back end against the CPU's, stage by stage."""

from dataclasses import replace

import numpy as np
import pytest

from nsss.camera import Camera
from nsss.cpu.backend import CpuBackend
from nsss.cuda import backend as backend_module
from nsss.cuda.backend import CudaBackend
from nsss.cuda.sort import CHUNK
from nsss.parameters import on_host
from nsss.photo import Photo
from nsss.rendering import draw
from nsss.stages.backend import SPLAT_FLOATS
from nsss.stages.projection import viewpoint
from tests.cuda.emulator.arrays import meter
from tests.cuda.frames import (
    CAMERA,
    PHOTO,
    assert_matches_cpu,
    frame_of,
    tables_of,
    train_step,
)
from tests.cuda.traffic import atomics_per_pair, bytes_per_component
from tests.scenes import random_model, random_photo, subset, tilted_camera

SKY = (0.2, 0.5, 0.9)


@pytest.fixture
def backend(cuda_device):
    return CudaBackend()


def unlisted(backend):
    return int(backend._lists.by_depth.length[0] - backend._lists.first_unlisted[0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "gaussian", "blur": 0.3, "compensate": True}, {"cutoff": "t-critical", "near": 3.5}],
    ids=str,
)
def test_each_setting(backend, settings):
    assert_matches_cpu(backend, random_model(CAMERA, 200, background=SKY, **settings), CAMERA, PHOTO)


def test_one_back_end_serves_frames_of_any_size(backend):
    for count, width, height in [(20, 1, 1), (300, 33, 17), (17, 16, 32), (150, 3, 70), (40, 95, 9)]:
        camera = tilted_camera(width, height)
        assert_matches_cpu(backend, random_model(camera, count), camera, random_photo(camera))


@pytest.mark.parametrize(("masked", "translucent"), [(True, False), (False, True), (True, True)])
def test_masks_and_alpha(backend, masked, translucent):
    photo = random_photo(CAMERA, masked=masked, translucent=translucent)
    assert_matches_cpu(backend, random_model(CAMERA, background=SKY), CAMERA, photo)


def test_a_photo_that_is_all_masked_has_no_loss_and_no_gradient(backend):
    photo = Photo.of(PHOTO.texels[..., :3], mask=np.zeros((CAMERA.height, CAMERA.width), bool))
    frame = frame_of(backend, random_model(CAMERA), CAMERA, photo)
    assert frame.loss == 0
    assert not any(gradient.any() for gradient in frame.gradients.values())


def test_a_photo_of_another_size_is_refused(backend):
    with pytest.raises(ValueError, match="70 × 45"):
        frame_of(backend, random_model(CAMERA), CAMERA, random_photo(tilted_camera(45, 70)))


@pytest.mark.parametrize(("count", "near"), [(0, 0.2), (50, 100.0)])
def test_nothing_visible_gives_the_background(backend, count, near):
    frame_of(backend, random_model(CAMERA), CAMERA, PHOTO)  # leaves lists behind that must not be used
    model = subset(random_model(CAMERA, background=SKY, near=near), slice(count))
    frame = assert_matches_cpu(backend, model, CAMERA, PHOTO)
    assert (frame.image == np.float32(SKY)).all()


def test_screen_filling_splats_among_small_ones_over_more_tiles_than_a_byte_counts(backend):
    camera = tilted_camera(530, 125)
    model = random_model(camera, 80)
    model.log_scales[::20] += 6
    assert_matches_cpu(backend, model, camera, random_photo(camera))


def test_thousands_of_splats_in_one_tile(backend):
    camera = tilted_camera(16, 16)
    model = random_model(camera, 2 * CHUNK + 5, sizes=(0.5, 2), opacities=(-0.03, 0.05), overhang=0)
    frame = assert_matches_cpu(backend, model, camera, random_photo(camera))
    assert np.count_nonzero(frame.gradients["raw_opacities"]) > 0.8 * len(model)


def test_opaque_splats_hide_what_lies_behind(backend):
    model = random_model(CAMERA, 400, sizes=(8, 15), opacities=(0.9, 0.999))
    frame = assert_matches_cpu(backend, model, CAMERA, PHOTO)
    assert np.count_nonzero(frame.gradients["raw_opacities"]) < 0.8 * len(model)


def test_equal_depths_go_in_the_order_of_the_components(backend):
    camera = Camera(40, 24, 32.0, 32.0, 20.0, 12.0)
    model = random_model(camera, 300)
    model.means[:, 2] = np.round(model.means[:, 2])
    assert_matches_cpu(backend, model, camera, random_photo(camera))


def test_components_that_are_not_finite_are_left_out(backend):
    model = random_model(CAMERA)
    model.means[0], model.means[1, 0], model.quaternions[2] = np.nan, np.inf, np.nan
    images = [frame_of(backend, each, CAMERA, PHOTO).image for each in (model, subset(model, slice(3, None)))]
    np.testing.assert_array_equal(*images)


@pytest.mark.parametrize("room", [1, 19, 400])
def test_pairs_that_outgrow_their_buffer_give_the_same_frame(cuda_device, monkeypatch, room):
    model = random_model(CAMERA, 300)
    model.log_scales[::50] += 3
    expected = frame_of(CudaBackend(), model, CAMERA, PHOTO)
    monkeypatch.setattr(backend_module, "MIN_PAIRS", room)
    monkeypatch.setattr(backend_module, "MAX_PAIRS", room)
    cramped = CudaBackend()
    found = assert_matches_cpu(cramped, model, CAMERA, PHOTO)
    assert unlisted(cramped) > 0
    np.testing.assert_array_equal(found.image, expected.image)


def test_an_overflow_in_training_is_mended_at_the_next_wait(backend):
    small, large = random_model(CAMERA, 500, sizes=(0.2, 0.5)), random_model(CAMERA, 500, sizes=(12, 20))
    train_step(backend, tables_of(backend, small), small)
    tables = tables_of(backend, large)
    train_step(backend, tables, large)
    assert unlisted(backend) > 0
    backend.take_loss()
    train_step(backend, tables, large)
    assert unlisted(backend) == 0


def test_many_more_components_than_before_do_not_overflow(backend):
    for model in (random_model(CAMERA, 1), random_model(CAMERA, 500, sizes=(12, 20))):
        train_step(backend, tables_of(backend, model), model)
    assert unlisted(backend) == 0


def test_no_tile_is_lost_when_listing_finds_more_than_counting_did(cuda_device, monkeypatch):
    """Two kernels may round one edge differently. Moving splats between them exaggerates that."""
    model = random_model(CAMERA, 1000, opacities=(0.02, 0.1))

    def image():
        backend = CudaBackend()
        backend.project(tables_of(backend, model).parameters, len(model), viewpoint(CAMERA, model.settings))
        backend._splats.reshape(-1, SPLAT_FLOATS)[:, 0] += 0.9
        backend.bin()
        backend.blend(SKY)
        return backend.image().get()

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
    for each in (backend, CpuBackend()):
        tables = tables_of(each, model)
        for step, camera in enumerate(cameras, 1):
            train_step(each, tables, model, camera, step=step, burn_in=burn_in, lazy_colour=lazy_colour)
        results.append([on_host(table).transpose(1, 0, 2).reshape(table.shape[1], -1) for table in tables])
    for found, expected in zip(*results, strict=True):
        assert not found[:, len(model) :].any()
        errors = np.linalg.norm(found - expected, axis=1)
        assert (errors <= 2e-3 * np.linalg.norm(expected, axis=1)).all()


def test_the_loss_is_the_mean_since_it_was_last_taken(backend):
    model, photos = random_model(CAMERA), [PHOTO, random_photo(CAMERA, seed=1)]
    losses = [frame_of(backend, model, CAMERA, photo).loss for photo in photos]
    for photo in photos:
        backend.loss(photo, 0.2)
    assert backend.take_loss() == pytest.approx(np.mean(losses), rel=1e-6)


@pytest.mark.parametrize(("camera", "launches"), [(CAMERA, 26), (tilted_camera(16 * 257, 1), 29)])
def test_an_ordinary_step_only_queues_work(emulated_gpu, camera, launches):
    backend, model, photo = CudaBackend(), random_model(camera), random_photo(camera)
    tables = tables_of(backend, model)
    train_step(backend, tables, model, camera, photo)
    meter.clear()
    train_step(backend, tables, model, camera, photo, step=2)
    assert +meter == {"launches": launches}


def test_a_shard_s_buffers_do_not_follow_every_rise_in_its_splats(emulated_gpu):
    backend, model = CudaBackend(), random_model(CAMERA, 330)
    table, shard = tables_of(backend, model).parameters, backend.shard()
    views = [viewpoint(CAMERA, model.settings)]
    splats = [shard.project(table, count, views)[0] for count in range(300, 331, 5)]
    assert len({len(each) for each in splats}) > 4 and len({each.data.ptr for each in splats}) == 2


def test_photos_are_kept_while_they_fit_and_go_before_anything_fails(emulated_gpu):
    backend, model, memory = CudaBackend(), random_model(CAMERA), emulated_gpu.memory
    tables = tables_of(backend, model)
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
    backend, model, photo = CudaBackend(), random_model(CAMERA), replace(PHOTO)
    train_step(backend, tables := tables_of(backend, model), model, photo=photo)
    with_photo = emulated_gpu.memory.used
    del photo
    assert emulated_gpu.memory.used == with_photo - PHOTO.texels.nbytes
    train_step(backend, tables, model, step=2)


def test_the_colour_of_an_unseen_component_is_neither_read_nor_written(emulated_gpu):
    body, momentum, tile_count = 4 * 12, 4 * 3, 4
    view_gradient = 4 * 9 // 32  # for a whole warp
    moved = bytes_per_component(visible=False, lazy_colour=True)
    assert moved["project"][0] <= body
    assert moved["update"] == (3 * body + momentum + tile_count, 3 * body + momentum + view_gradient)


def test_a_splat_takes_at_most_one_atomic_from_each_warp_of_a_tile(emulated_gpu):
    assert 1 <= atomics_per_pair() <= 2


def test_moments_do_not_leak_between_steps_and_gradients(backend):
    small, large = random_model(CAMERA, 20), random_model(CAMERA, 300)
    for trained, differentiated in [(small, large), (large, small), (large, large)]:
        train_step(backend, tables_of(backend, trained), trained)
        for _ in range(2):
            backend.take_loss()
            assert_matches_cpu(backend, differentiated, CAMERA, PHOTO)


def test_a_full_device_raises_memory_error(backend):
    with pytest.raises(MemoryError):
        backend.zeros((backend.free_bytes() // 2,))


def test_with_little_memory_the_pairs_stay_small_and_the_picture_right(emulated_gpu):
    backend, model = CudaBackend(), random_model(CAMERA, 500, sizes=(12, 20))
    table = tables_of(backend, model).parameters
    draw(backend, table, 1, CAMERA, model.settings)
    emulated_gpu.memory.total = emulated_gpu.memory.used + 50_000
    draw(backend, table, len(model), CAMERA, model.settings)
    assert backend._pairs.capacity == backend_module.MIN_PAIRS < backend._most_pairs.get()[0]
    np.testing.assert_allclose(
        backend.image().get(), frame_of(CpuBackend(), model, CAMERA, PHOTO).image, atol=2 / 255
    )
