"""From a plan to a trainer: each rank loads its photos, and gets its shard of the start from the leader."""

from collections.abc import Sequence

import numpy as np

from nsss.capture import load_photos
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.files.model_file import subset
from nsss.parameters import Parameters
from nsss.photo import Photo
from nsss.primitives import LANES
from nsss.ranks.team import Team
from nsss.runs.checkpoint import load_state
from nsss.runs.plan import Plan
from nsss.stages.backend import Backend
from nsss.stages.table import COLUMNS, pack
from nsss.train import start
from nsss.train.corrections import Corrections, learns_corrections, shared
from nsss.train.normalising import NormalisedFrame
from nsss.train.schedule import own_views
from nsss.train.shards import deal_table
from nsss.train.state import State, empty_tables
from nsss.train.trainer import Trainer

STARTING_PHOTOS = 128  # the leader finds starting points in its own photos, or in about this many


def prepare(plan: Plan, team: Team) -> Trainer:
    """Every rank calls this. Only the leader's plan need have its `init`."""
    capture, config, backend = plan.capture, plan.config, open_backend(plan.config.device)
    photos = load_photos(
        [capture.train[index] for index in own_views(len(capture.train), team.rank, team.size)]
    )
    if not any(team.gather(any(photo.counted_pixels for photo in photos))):
        raise NsssError(
            f"The masks of {capture.root} hide every training photo. Black means ignore: invert them."
        )
    if plan.checkpoint:
        state = load_state(plan.checkpoint, len(capture.train), backend, team)
    else:
        state = _first_state(plan, photos, backend, team)
    trainer = Trainer(backend, config, state, [view.camera for view in capture.train], photos, team)
    if trainer.components < team.size:
        raise NsssError(
            f"Each of {team.size} ranks needs a component, and the run starts with {trainer.components}. "
            "Use fewer ranks."
        )
    return trainer


def _first_state(plan: Plan, photos: Sequence[Photo], backend: Backend, team: Team) -> State:
    tables, known, corrections = empty_tables(backend, plan.config.components, team), None, None
    if team.rank == 0:
        parameters, frame = _beginning(plan, photos, team)
        known = len(parameters), frame
        if learns_corrections(plan.config):
            cameras = [frame.camera(view.camera) for view in plan.capture.train]
            corrections = Corrections.none_yet(cameras, parameters.means)

    def read(piece: range) -> np.ndarray:
        rows = slice(piece.start * LANES, piece.stop * LANES)
        blocks = np.zeros((len(piece), COLUMNS, LANES), np.float32)
        pack(subset(parameters, rows), blocks, np)
        return blocks

    count, frame = team.share(known)
    deal_table(tables.parameters, count, None if team.rank else read, backend, team)
    return State(tables, team.portion(count), frame, corrections=shared(corrections, backend, team))


def _beginning(plan: Plan, own_photos: Sequence[Photo], team: Team) -> tuple[Parameters, NormalisedFrame]:
    capture, config = plan.capture, plan.config
    if plan.init is not None:
        return start.from_model(plan.init, capture, config)
    stride = min(team.size, -(-len(capture.train) // STARTING_PHOTOS))
    views = capture.train[::stride]
    return start.from_capture(
        capture, views, own_photos if stride == team.size else load_photos(views), config
    )
