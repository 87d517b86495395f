"""All that a run has learned so far. A checkpoint is every rank's state and the settings."""

from dataclasses import dataclass

import numpy as np

from nsss.parameters import Array, Parameters, on_host
from nsss.primitives import LANES
from nsss.ranks.team import ALONE, Team
from nsss.stages.backend import Backend
from nsss.stages.table import TABLE_COLUMNS, Tables, blocks_for, pack
from nsss.train.corrections import Corrections
from nsss.train.normalising import NormalisedFrame


@dataclass
class State:
    tables: Tables  # on the device, with room for this rank's portion of the budget
    count: int  # on this rank
    frame: NormalisedFrame
    step: int = 0  # photos seen
    seconds: float = 0.0  # spent on them
    corrections: Corrections | None = None
    whole: bool = True  # false while rows are being moved, when the tables must not be saved

    def read(self, table: Array, columns: range) -> np.ndarray:
        """Some columns of one of the tables, as a (count, columns) array on the host."""
        blocks = on_host(table[: blocks_for(self.count), columns.start : columns.stop])
        return blocks.transpose(0, 2, 1).reshape(-1, len(columns))[: self.count]


def empty_tables(backend: Backend, budget: int, team: Team = ALONE) -> Tables:
    """With room for the largest of the team's shards."""
    blocks = blocks_for(-(-budget // team.size))
    return Tables(*(backend.zeros((blocks, columns, LANES)) for columns in TABLE_COLUMNS))


def first_state(backend: Backend, parameters: Parameters, frame: NormalisedFrame, budget: int) -> State:
    tables = empty_tables(backend, budget)
    pack(parameters, tables.parameters, backend.xp)
    return State(tables, len(parameters), frame)
