"""`mpiexec -n N nsss fit`, as a user runs it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import nsss
from nsss.runs.checkpoint import load_state, read_checkpoint
from tests.cli import commands
from tests.cli.commands import PROGRAM
from tests.ranks.launch import PATIENCE, finish, processes_of, start, succeed
from tests.train.runs import RUN_FILES, contents, write_floor

OPTIONS = ["--steps", 301, "--components", 1001, "--device", "cpu", "--exposure", "--refine-poses"]
ENDLESS = ["--steps", 10**8, "--components", 1001, "--device", "cpu", "--set", "checkpoint_seconds=0"]

# The leader signals itself, so that the run stops at a known step.
STOPPING = """
import signal
from nsss.cli.main import main
from nsss.train.trainer import Trainer

def step(trainer, step=Trainer.step):
    progress = step(trainer)
    if trainer.state.team.rank == 0 and trainer.state.step >= 110:
        signal.raise_signal(signal.SIGTERM)
    return progress

Trainer.step = step
main()
"""

FAILING = """
from nsss.cli.main import main
from nsss.ranks.mpi import MpiTeam
from nsss.train.trainer import Trainer

def failing(owner, *arguments, method={method}, **options):
    result = method(owner, *arguments, **options)
    if {condition}:
        raise {error}
    return result

{method} = failing
main()
"""


@pytest.fixture(scope="module")
def toy(toy):
    return toy.root


@pytest.fixture(scope="module")
def whole(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return folder, succeed(2, *PROGRAM, "fit", toy, "-o", folder, *OPTIONS)


@pytest.fixture(scope="module")
def stopped(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    status, output = finish(start(2, sys.executable, "-c", STOPPING, "fit", toy, "-o", folder, *OPTIONS))
    assert status and output.count("Stopped after step 110,") == 1, output
    return folder


def metrics(folder):
    return json.loads((folder / "metrics.json").read_bytes())


def running(toy, folder):
    """A job that has saved a checkpoint, and its processes."""
    job, deadline = start(2, *PROGRAM, "fit", toy, "-o", folder, *ENDLESS), time.monotonic() + PATIENCE
    while not (folder / "checkpoint.npz").exists():
        assert job.poll() is None and time.monotonic() < deadline, finish(job)
        time.sleep(0.05)
    return job, processes_of(job)


def test_one_rank_speaks_and_writes_a_run_as_good_as_one_process_s(toy, whole, tmp_path):
    folder, output = whole
    assert output.count("Device   cpu, on 2 ranks") == output.count("Trained in") == 1
    assert set(contents(folder)) == RUN_FILES | {"corrections.json"}
    assert (metrics(folder)["steps"], metrics(folder)["components"]) == (301, 1001)
    assert (folder / "log.csv").read_text().splitlines()[-1].startswith("301,")
    commands.succeed("fit", toy, "-o", tmp_path, *OPTIONS)
    assert metrics(folder)["psnr"] > metrics(tmp_path)["psnr"] - 1
    assert json.loads(commands.succeed("eval", folder, "--json").stdout)["psnr"] == metrics(folder)["psnr"]


def test_resuming_with_as_many_ranks_gives_the_same_bytes(toy, whole, stopped, tmp_path):
    folder = shutil.copytree(stopped, tmp_path / "run")
    succeed(2, *PROGRAM, "fit", toy, "-o", folder, "--resume")
    assert (folder / "model.ply").read_bytes() == (whole[0] / "model.ply").read_bytes()


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_checkpoint_resumes_with_another_number_of_ranks(ranks, toy, whole, stopped, tmp_path):
    folder = shutil.copytree(stopped, tmp_path / "run")
    assert "after step 110" in succeed(ranks, *PROGRAM, "fit", toy, "-o", folder, "--resume")
    assert metrics(folder)["components"] == 1001
    assert metrics(folder)["psnr"] == pytest.approx(metrics(whole[0])["psnr"], abs=1)
    assert metrics(folder)["psnr"] > nsss.score(nsss.load(stopped), nsss.read_capture(toy).test).psnr + 1


@pytest.mark.parametrize("rank", [0, 1])
def test_killing_a_rank_ends_the_job_and_leaves_a_whole_checkpoint(rank, toy, tmp_path):
    job, processes = running(toy, tmp_path)
    processes[rank].kill()
    assert finish(job)[0] != 0
    alive = psutil.wait_procs(processes.values(), PATIENCE, None)[1]
    assert not alive
    checkpoint = read_checkpoint(tmp_path / "checkpoint.npz")
    assert load_state(checkpoint, checkpoint.config, 14).step > 0


def test_a_signal_to_every_rank_saves_the_model_so_far(toy, tmp_path):
    job, processes = running(toy, tmp_path)
    for process in processes.values():
        process.send_signal(signal.SIGTERM)
    status, output = finish(job)
    assert status and output.count("To continue: mpiexec -n 2 nsss fit") == 1
    assert len(nsss.load(tmp_path)) == read_checkpoint(tmp_path / "checkpoint.npz").count


def test_a_follower_s_error_ends_the_job_with_its_message(toy, whole, tmp_path):
    copy = shutil.copytree(toy, tmp_path / "toy")
    photo = nsss.read_capture(copy).train[1].file.path  # which rank 0 never opens
    photo.write_bytes(photo.read_bytes()[:-200])
    status, output = finish(
        start(2, *PROGRAM, "fit", copy, "-o", tmp_path / "run", "--init", whole[0], *OPTIONS)
    )
    assert status and "Rank 1 of 2" in output and str(photo) in output
    assert "Rank 0" not in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("method", "condition", "error", "words"),
    [
        ("Trainer.step", "owner.state.team.rank and owner.state.step", "MemoryError", "Memory ran out"),
        ("Trainer.step", "owner.state.step", "MemoryError", "Memory ran out"),
        ("MpiTeam._pass_on", "arguments and arguments[0]", "KeyboardInterrupt", "It was interrupted"),
    ],
    ids=["one rank's memory", "every rank's memory", "Ctrl-C as the first order goes out"],
)
def test_a_failure_ends_the_job_and_is_told_once(method, condition, error, words, toy, tmp_path):
    program = FAILING.format(method=method, condition=condition, error=error)
    status, output = finish(start(2, sys.executable, "-c", program, "fit", toy, "-o", tmp_path, *OPTIONS))
    assert status and output.count("Error: Rank") == output.count(words) == 1, output
    assert "Traceback" not in output


def test_there_may_be_more_ranks_than_steps_or_photos(tmp_path):
    succeed(3, *PROGRAM, "fit", write_floor(tmp_path / "data"), "-o", tmp_path / "run", "--steps", 1)
    assert metrics(tmp_path / "run")["steps"] == 1


def test_ranks_that_were_meant_for_separate_runs_are_refused(toy, tmp_path):
    first, second = ([*PROGRAM, "fit", toy, "-o", tmp_path / name, *OPTIONS] for name in "ab")
    status, output = finish(start(1, *first, ":", "-n", 1, *second))
    assert status == 1 and output.count("their commands differ") == 1 and not contents(tmp_path)


def test_the_leader_s_refusal_is_said_once(toy, whole):
    status, output = finish(start(3, *PROGRAM, "fit", toy, "-o", whole[0]))
    assert status == 1 and output.count("already holds") == 1 and "Traceback" not in output


def test_without_the_extra_it_refuses(toy, tmp_path):
    program = f"import sys; sys.modules['mpi4py'] = None; {PROGRAM[-1]}"
    status, output = finish(start(2, sys.executable, "-c", program, "fit", toy, "-o", tmp_path / "run"))
    assert status == 1 and output.count('pip install ".[mpi]"') == 1
    assert not (tmp_path / "run").exists()


def test_another_library_s_launcher_is_refused(toy, tmp_path):
    command = [*PROGRAM, "fit", toy, "-o", tmp_path / "run"]
    result = subprocess.run(command, env=os.environ | {"SLURM_STEP_NUM_TASKS": "2"}, capture_output=True)
    assert result.returncode == 1 and b"started 2 processes, but MPI joins 1" in result.stderr
    assert not (tmp_path / "run").exists()


def test_one_process_never_imports_mpi(toy, tmp_path):
    program = f"import atexit, sys; atexit.register(lambda: print('mpi4py' in sys.modules)); {PROGRAM[-1]}"
    command = [sys.executable, "-c", program, "fit", toy, "-o", tmp_path, *map(str, commands.QUICK)]
    assert subprocess.run(command, capture_output=True, check=True).stdout.endswith(b"False\n")
