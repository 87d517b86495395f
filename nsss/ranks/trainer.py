"""A trainer on each rank, of which the program drives only the leader's."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from nsss.camera import Camera
from nsss.capture import Capture, load_photos
from nsss.config import Config
from nsss.errors import NsssError
from nsss.files.model_file import subset
from nsss.model import Mixture
from nsss.parameters import Array
from nsss.primitives import LANES
from nsss.ranks.shards import gather_piece, pieces, scatter_table
from nsss.stages.table import COLUMNS, blocks_for, pack
from nsss.team import Team
from nsss.train.preparing import beginning
from nsss.train.state import State
from nsss.train.trainer import Progress, Trainer

Method = TypeVar("Method", bound=Callable[..., Any])

STARTING_PHOTOS = 128  # the leader finds starting points in about this many, or in a rank's share if more


def together(method: Method) -> Method:
    """When the leader calls such a method, every rank does. They must not call one another."""

    @wraps(method)
    def call(trainer: Trainer, *arguments: Any) -> Any:
        with trainer.state.team.ordering((method.__name__, arguments)):
            return method(trainer, *arguments)

    return cast(Method, call)


class TeamTrainer(Trainer):
    """It serves a team of one too. What it returns is the whole model's, on the leader."""

    def follow(self, orders: Iterator[Any]) -> None:
        for method, arguments in orders:
            getattr(self, method)(*arguments)

    @together
    def step(self) -> Progress:
        return super().step()

    @together
    def render(self, camera: Camera) -> Array:
        return super().render(camera)

    @together
    def read_piece(self, name: str, piece: range) -> np.ndarray:
        """Some blocks of one of the `Tables`, as one process would hold them."""
        return gather_piece(getattr(self.state.tables, name), piece, self.state.team)

    @together
    def pending_gradients(self) -> np.ndarray:
        return self.state.pending_gradients()

    def _whole_table(self, name: str) -> Array:
        state = self.state
        if state.team.size == 1:
            return super()._whole_table(name)
        table = np.empty((blocks_for(state.total), COLUMNS, LANES), np.float32)
        for piece in pieces(state.total, state.team):
            table[piece.start : piece.stop] = self.read_piece(name, piece)
        return table


def scattered_start(capture: Capture, config: Config, init: Mixture | None, team: Team) -> State:
    """Each rank's shard of the start, which the leader finds. Only the leader need have `init`."""
    known = None
    if team.rank == 0:
        views = [] if init else capture.train[:: min(team.size, -(-len(capture.train) // STARTING_PHOTOS))]
        parameters, normalisation, corrections = beginning(capture, config, init, views, load_photos(views))
        known = len(parameters), normalisation, corrections
    total, normalisation, corrections = team.broadcast(known)
    if total < team.size:
        raise NsssError(
            f"Each of {team.size} ranks needs a component, and the run starts with {total}. Use fewer ranks."
        )

    def read(piece: range) -> np.ndarray:
        blocks = np.zeros((len(piece), COLUMNS, LANES), np.float32)
        pack(subset(parameters, slice(piece.start * LANES, piece.stop * LANES)), blocks, np)
        return blocks

    state = State(config, total, normalisation, corrections, team)
    scatter_table(state.tables.parameters, total, None if team.rank else read, state.xp, team)
    return state
