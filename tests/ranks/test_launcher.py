"""Which processes take themselves for one of several, and how a failing one ends."""

import os
import subprocess
import sys

import pytest

from nsss import NsssError
from nsss.ranks.launcher import launched_team
from nsss.team import ALONE
from tests.ranks.launch import finish, start, succeed

SRUN = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
SHELL = SRUN | {"SLURM_PTY_PORT": "1"}
PMI2 = {"PMI_SIZE": "4", "PMI_RANK": "0"}

COUNTING = """
from nsss.ranks.launcher import launched_team

with launched_team() as team:
    ranks = team.gather(team.rank)
    list(team.orders()) if team.rank else print(ranks)
"""

# The launcher is slow to act on the abort, as it is on busy cores.
ABORTING = """
import os
from types import SimpleNamespace
from nsss.ranks.launcher import launched_team

with launched_team() as team:
    if team.rank:
        list(team.orders())
    team._world = SimpleNamespace(Abort=lambda status: None)
    try:
        with team._all_or_none():
            raise KeyboardInterrupt
    finally:
        print("It went on.", flush=True)
        os._exit(1)
"""


@pytest.fixture
def launch(monkeypatch):
    """Enter with these variables and without MPI, so that an attempt to join others is refused."""
    monkeypatch.setattr("nsss.extras.find_spec", lambda _: None)

    def launch(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        with launched_team() as team:
            return team

    return launch


@pytest.fixture
def shell():
    """A process in another group than this one, as an interactive shell is."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield {"SLURM_TASK_PID": process.pid}


@pytest.mark.parametrize("variables", [{}, PMI2, {"PMIX_RANK": 0}], ids=["none", "pmi2", "pmix"])
def test_a_command_typed_in_a_slurm_shell_is_alone(launch, shell, variables):
    assert launch(SHELL | shell | variables) is ALONE


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_PROCID": 0, "SLURM_NTASKS": 4}, SRUN | {"SLURM_STEP_NUM_TASKS": 1, "PMIX_RANK": 0}],
    ids=["sbatch", "srun -n 1"],
)
def test_one_task_is_alone(launch, variables):
    assert launch(variables) is ALONE


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_TASK_PID": os.getpid()},
        PMI2 | {"MPI_LOCALNRANKS": 4},
        {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 0},
    ],
    ids=["srun", "MPICH", "Open MPI"],
)
def test_a_launcher_within_that_shell_is_joined(launch, shell, variables):
    with pytest.raises(NsssError, match="ranks needs the mpi extra"):
        launch(SHELL | shell | variables)


@pytest.mark.parametrize("variables", [{"PMIX_RANK": 0}, {"PMI_RANK": 0}])
def test_a_launcher_that_gives_no_size_is_joined(launch, variables):
    with pytest.raises(NsssError, match="several ranks needs the mpi extra"):
        launch(variables)


def test_ranks_join_through_a_pmi_port():
    assert succeed(2, "-pmi-port", sys.executable, "-c", COUNTING) == "[0, 1]\n"


def test_a_rank_goes_no_further_when_its_abort_returns():
    status, output = finish(start(2, sys.executable, "-c", ABORTING))
    assert status and output.count("It was interrupted") == 1 and "It went on" not in output, output
