"""Whether an MPI launcher started this process. One process alone never imports MPI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nsss.errors import NsssError
from nsss.extras import require
from nsss.ranks.team import ALONE, Team

if TYPE_CHECKING:
    from nsss.ranks.mpi import MpiTeam

# As set by Open MPI, by MPICH and its kin, and by Slurm's srun. Under sbatch alone there is no step.
SIZES = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
RANKS = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"]


@contextmanager
def launched_team() -> Iterator[Team]:
    size, rank = (next((int(os.environ[n]) for n in names if n in os.environ), 0) for names in (SIZES, RANKS))
    if size <= 1:
        yield ALONE
        return
    try:
        team = _joined(size)
    except NsssError:
        if rank:  # once is enough, and a failure here might get rank 0 killed before it has spoken
            raise SystemExit(0) from None
        raise
    with team.at_work():
        yield team


def _joined(size: int) -> "MpiTeam":
    require("mpi", f"Training on {size} ranks")
    try:
        from nsss.ranks.mpi import MpiTeam
    except (ImportError, RuntimeError) as error:  # mpi4py's wheels look for the library as they load
        raise NsssError(
            f"mpi4py cannot load an MPI library ({str(error).splitlines()[0]}). "
            "Load the module of the launcher's MPI, or run `pip install mpich` and use its mpiexec."
        ) from error
    team = MpiTeam()
    if team.size != size:
        raise NsssError(
            f"The launcher started {size} processes, but MPI joins {team.size}, so they belong to different "
            "MPI libraries. Use the mpiexec of the library that mpi4py loads, or another srun --mpi."
        )
    return team
