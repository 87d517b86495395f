"""Whether an MPI launcher started this process. One process alone never imports MPI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nsss.errors import NsssError
from nsss.extras import require
from nsss.team import ALONE, Team

if TYPE_CHECKING:
    from nsss.ranks.mpi import MpiTeam

# As set by Open MPI, by MVAPICH, by MPICH and its kin, and by Slurm's srun. Launchers nest, and the inner one
# comes first. Under sbatch alone there is no step.
SIZES = ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
RANKS = ["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_ID", "PMI_RANK", "SLURM_PROCID", "PMIX_RANK"]
# Slurm never sets these, so they show an mpiexec even within one of its shells.
SIGNS_OF_MPIEXEC = ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PMI_ID"]


@contextmanager
def launched_team() -> Iterator[Team]:
    size, rank = _launched_size(), _first_number(RANKS)
    if size == 1:
        yield ALONE
        return
    try:
        team = _joined(size)
    except NsssError:
        if rank:  # once is enough, and a failure here might get rank 0 killed before it has spoken
            raise SystemExit(0) from None
        raise
    with team.at_work():
        yield team if team.size > 1 else ALONE


def _first_number(names: list[str]) -> int | None:
    return next((int(os.environ[name]) for name in names if name in os.environ), None)


def _launched_size() -> int | None:
    """How many processes run this command. None where a launcher leaves it to MPI to say."""
    if _typed_in_a_slurm_shell():
        return 1
    if "PMI_ID" in os.environ and "PMI_PORT" in os.environ:  # -pmi-port: any size is an outer launcher's
        return None
    return _first_number(SIZES) or (None if {"PMI_RANK", "PMIX_RANK"} & os.environ.keys() else 1)


def _typed_in_a_slurm_shell() -> bool:
    """`srun -n 4 --pty bash` starts four shells, but only the first is given commands."""
    if "SLURM_PTY_PORT" not in os.environ or _first_number(RANKS) or os.environ.keys() & SIGNS_OF_MPIEXEC:
        return False
    # A further srun hands that variable on to its own tasks. But a task and its scripts share a process
    # group, whereas an interactive shell makes a new one for each command.
    try:
        return os.getpgid(int(os.environ["SLURM_TASK_PID"])) != os.getpgrp()
    except (KeyError, OSError):
        return True


def _joined(size: int | None) -> "MpiTeam":
    require("mpi", f"Training on {size or 'several'} ranks")
    try:
        from nsss.ranks.mpi import MpiTeam
    except (ImportError, RuntimeError) as error:  # mpi4py's wheels look for the library as they load
        raise NsssError(
            f"mpi4py cannot load an MPI library ({str(error).splitlines()[0]}). "
            "Load the module of the launcher's MPI, or run `pip install mpich` and use its mpiexec."
        ) from error
    team = MpiTeam()
    at_least = max(_first_number(["MPI_LOCALNRANKS"]) or 1, (_first_number(RANKS) or 0) + 1)
    if team.size != size if size else team.size < at_least:
        raise NsssError(
            f"The launcher started {size or 'several'} processes, but MPI joins {team.size}, so they belong "
            "to different MPI libraries. Use the mpiexec of the library that mpi4py loads, or another "
            "srun --mpi."
        )
    return team
