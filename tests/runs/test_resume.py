"""However a run ends, it can be continued to the bytes of one that never stopped."""

import csv
import itertools
import os
import shutil
import signal
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from PIL import Image

import nsss
from nsss.cpu.backend import CpuBackend
from nsss.runs.checkpoint import read_checkpoint
from nsss.runs.log import append_row, start_log
from nsss.train.state import State
from nsss.train.trainer import Trainer
from tests.capture import scenes
from tests.train.runs import RUN_FILES, TINY, as_bytes, contents, fit, no_space, psnr, stop, write_floor


@pytest.fixture(scope="module")
def whole(floor):
    return as_bytes(fit(floor))


def resumed(capture, output, **settings):
    return as_bytes(nsss.fit(capture, nsss.Config(**settings), output=output, resume=True))


def logged_steps(output):
    return [int(row["step"]) for row in csv.DictReader((output / "log.csv").read_text().splitlines())]


@pytest.mark.parametrize(("number", "after"), [(signal.SIGINT, 2), (signal.SIGTERM, 20), (signal.SIGINT, 59)])
def test_a_signal_leaves_a_checkpoint_and_the_model_so_far(floor, whole, tmp_path, number, after):
    handler = signal.getsignal(number)
    stop(floor, tmp_path, after, number)
    assert signal.getsignal(number) == handler
    assert set(contents(tmp_path)) == RUN_FILES - {"metrics.json", "report.html"}
    assert len(nsss.load(tmp_path)) == read_checkpoint(tmp_path / "checkpoint.npz").count
    assert resumed(floor, tmp_path) == whole
    assert as_bytes(nsss.load(tmp_path)) == whole
    steps = logged_steps(tmp_path)
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (1, TINY.steps)


def test_a_run_can_be_stopped_again_and_again(floor, whole, tmp_path):
    for after in range(3, TINY.steps, 7):
        stop(floor, tmp_path, after, resume=True)
    assert resumed(floor, tmp_path) == whole
    assert resumed(floor, tmp_path) == whole, "resuming a finished run changed it"


def test_the_number_of_threads_may_change(floor, whole, tmp_path):
    stop(floor, tmp_path, 25)
    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert resumed(floor, tmp_path) == whole


@scenes.needs_pycolmap
def test_distorted_lenses_alpha_and_masks_resume_to_the_same_bytes(tmp_path):
    root = write_floor(tmp_path / "data", "SIMPLE_RADIAL 48 36 50 24 18 0.2")
    alpha = np.broadcast_to(np.linspace(0, 255, 48).astype(np.uint8), (36, 48))
    scenes.save(root / "images/b.png", np.dstack([Image.open(root / "images/b.png"), alpha]))
    scenes.save(root / "masks/c.png", np.where(alpha > 90, 255, 0).astype(np.uint8))
    stop(nsss.read_capture(root), tmp_path / "run", 31)
    assert resumed(nsss.read_capture(root), tmp_path / "run") == as_bytes(fit(nsss.read_capture(root)))


def test_a_run_from_a_model_resumes_once_that_model_is_gone(floor, tmp_path):
    start, output = tmp_path / "start.ply", tmp_path / "run"
    fit(floor, steps=5).save(start)
    expected = as_bytes(fit(floor, init=start))
    stop(floor, output, 30, init=start)
    start.unlink()
    with pytest.raises(nsss.NsssError, match="did not start from"):
        fit(floor, output=output, resume=True, init=tmp_path / "other.ply")
    assert as_bytes(fit(floor, output=output, resume=True, init=start)) == expected


def test_a_kill_before_any_file_is_renamed_can_be_resumed(floor, whole, tmp_path, monkeypatch):
    """A copy of the folder is what kill -9 would leave then, lock and half-written file included."""
    numbers = itertools.count()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: shutil.copytree(tmp_path / "run", tmp_path / str(next(numbers))))
        fit(floor, output=tmp_path / "run", checkpoint_seconds=0)
    moments = next(numbers)
    assert moments > len(RUN_FILES)
    for moment in range(moments):
        output = tmp_path / str(moment)
        assert as_bytes(fit(floor, output=output, resume=True)) == whole
        assert set(contents(output)) == RUN_FILES
        assert logged_steps(output) == sorted(set(logged_steps(output)))


@pytest.mark.parametrize("room", range(8))
def test_a_disk_that_fills_after_so_many_files_loses_nothing(floor, whole, tmp_path, monkeypatch, room):
    written = itertools.count()
    with monkeypatch.context() as patch, pytest.raises((OSError, nsss.NsssError), match="No space left"):
        patch.setattr(os, "fsync", lambda _: next(written) < room or no_space())
        fit(floor, output=tmp_path, checkpoint_seconds=0)
    assert set(contents(tmp_path)) < RUN_FILES
    assert as_bytes(fit(floor, output=tmp_path, resume=True)) == whole


def test_a_disk_that_is_full_for_a_while_costs_one_warning(floor, whole, tmp_path, monkeypatch, caplog):
    def on_step(progress):
        monkeypatch.setattr(os, "fsync", no_space if progress.step < 50 else lambda _: None)

    assert as_bytes(fit(floor, on_step, output=tmp_path, checkpoint_seconds=0)) == whole
    assert caplog.text.count("No space left") == 1
    assert set(contents(tmp_path)) == RUN_FILES


def test_a_disk_too_small_for_the_run_is_announced(floor, tmp_path, monkeypatch, caplog):
    usage = shutil.disk_usage(tmp_path)._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    fit(floor, output=tmp_path, steps=1)
    assert "this run may need" in caplog.text


def test_half_a_row_never_stays_in_the_log(tmp_path, monkeypatch):
    def write_half(path, mode):
        with open(path, mode) as file:  # noqa: PTH123 (Path.open is this function)
            file.write(b"40,0.")
        no_space()

    log = tmp_path / "log.csv"
    start_log(log, 0)
    append_row(log, 20, 1.0, 0.5, 10, None)
    before = log.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "open", write_half)
        append_row(log, 40, 2.0, 0.4, 10, None)
    assert log.read_bytes() == before


def test_tables_caught_in_the_middle_of_reordering_are_not_saved(floor, whole, tmp_path, monkeypatch):
    """Memory runs out in the real reordering, once it has moved the first table and before the second."""

    class Unmovable(np.ndarray):
        def ravel(self):
            raise MemoryError

    def keep(state, indices, keep=State.keep):
        state.tables = state.tables._replace(first=state.tables.first.view(Unmovable))
        keep(state, indices)

    with monkeypatch.context() as patch, pytest.raises(nsss.NsssError, match="as it was last saved"):
        patch.setattr(State, "keep", keep)
        fit(floor, output=tmp_path, checkpoint_seconds=0)
    assert resumed(floor, tmp_path) == whole


def test_a_signal_in_the_last_step_still_stops_the_program(floor, whole, tmp_path):
    stop(floor, tmp_path, TINY.steps)
    assert resumed(floor, tmp_path) == whole
    assert (tmp_path / "metrics.json").exists()


def test_running_out_of_memory_ends_with_a_checkpoint_and_advice(floor, whole, tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    def on_step(progress):
        if progress.step == 33:
            patch.setattr(CpuBackend, "rasterise", exhausted)
            patch.setattr(Trainer, "model", exhausted)

    with (
        monkeypatch.context() as patch,
        pytest.raises(nsss.NsssError, match=r"step 33.*--resume.*--components"),
    ):
        fit(floor, on_step, output=tmp_path)
    assert resumed(floor, tmp_path) == whole


def test_a_full_gpu_is_checkpointed_and_the_cpu_can_finish(floor, tmp_path, emulated_gpu):
    def fill_gpu(_):
        emulated_gpu.memory.total = 0

    with pytest.raises(nsss.NsssError, match=r"Memory ran out.*--device cpu"):
        fit(floor, fill_gpu, output=tmp_path, device="cuda", steps=3, components=16)
    assert read_checkpoint(tmp_path / "checkpoint.npz").step > 0
    nsss.fit(floor, nsss.Config(device="cpu"), output=tmp_path, resume=True)
    assert set(contents(tmp_path)) == RUN_FILES


def test_a_nan_stops_the_run_and_spares_the_last_checkpoint(floor, whole, tmp_path, monkeypatch):
    step = Trainer.step

    def poisoned(trainer):
        progress = step(trainer)
        if trainer.state.step == 30:
            trainer.state.tables.second[:, 0] = np.nan
        return progress

    with monkeypatch.context() as patch, pytest.raises(nsss.NsssError, match="diverged"):
        patch.setattr(Trainer, "step", poisoned)
        fit(floor, output=tmp_path, checkpoint_seconds=0)
    assert not (tmp_path / "model.ply").exists()
    assert resumed(floor, tmp_path) == whole


def test_without_a_checkpoint_it_starts_again_with_the_runs_settings(floor, whole, tmp_path, caplog):
    with pytest.raises(ZeroDivisionError):
        fit(floor, lambda _: 1 / 0, output=tmp_path)
    assert resumed(floor, tmp_path) == whole
    assert "no checkpoint: starting from the beginning" in caplog.text


def test_without_a_checkpoint_another_preset_takes_effect(floor, tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit(floor, lambda _: 1 / 0, output=tmp_path)
    assert as_bytes(fit(floor, output=tmp_path, resume=True, preset="paper")) == as_bytes(
        fit(floor, preset="paper")
    )


def test_other_settings_or_poses_are_refused_but_a_moved_capture_is_not(floor, whole, tmp_path):
    output, moved = tmp_path / "run", write_floor(tmp_path / "moved")
    stop(floor, output, 10)
    before = contents(output)
    with pytest.raises(nsss.NsssError, match="steps = 60, so --resume cannot make it 90"):
        resumed(floor, output, steps=90)
    other = write_floor(tmp_path / "other", "PINHOLE 48 36 60 60 24 18")
    with pytest.raises(nsss.NsssError, match="other photos or poses"):
        resumed(nsss.read_capture(other), output)
    assert contents(output) == before
    assert resumed(nsss.read_capture(moved), output, checkpoint_seconds=5) == whole


def test_a_run_folder_can_be_kept_from_another_thread(floor, tmp_path):
    thread = threading.Thread(target=fit, args=[floor], kwargs={"output": tmp_path})
    thread.start()
    thread.join()
    assert psnr(nsss.load(tmp_path), floor.test) == psnr(fit(floor), floor.test)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="Windows has no SIGUSR1")
def test_sigusr1_stops_a_run_unless_the_program_has_a_use_for_it(floor, tmp_path):
    stop(floor, tmp_path / "stopped", 5, signal.SIGUSR1)
    heard = []
    signal.signal(signal.SIGUSR1, lambda *_: heard.append(True))
    try:
        fit(floor, lambda _: signal.raise_signal(signal.SIGUSR1), output=tmp_path / "whole", steps=3)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    assert len(heard) == 3
