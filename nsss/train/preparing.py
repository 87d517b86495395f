"""From a capture and some settings to what the first step needs."""

import os
from collections.abc import Sequence

import numpy as np

from nsss import start
from nsss.autodiff.channels import Channels
from nsss.autodiff.variant import Variant
from nsss.camera import Camera
from nsss.capture import Capture, View, load_photos
from nsss.config import Config
from nsss.corrections.learning import Corrections, learns_corrections
from nsss.devices import open_backend
from nsss.errors import NsssError
from nsss.evaluate.split import provenance_of
from nsss.families import family_named
from nsss.model import Mixture, load
from nsss.normalisation import Normalisation
from nsss.parameters import Parameters, RenderSettings
from nsss.photo import Photo
from nsss.stages.backend import LOSS_SUMS, Backend
from nsss.stages.projection import viewpoint
from nsss.stages.table import empty_tables, pack
from nsss.team import ALONE
from nsss.train import schedule
from nsss.train.additions import additions, loss_weights
from nsss.train.memory import check_memory
from nsss.train.presets import complete
from nsss.train.state import State
from nsss.train.views import TrainingViews

Init = Mixture | str | os.PathLike[str] | State | None


def prepare(capture: Capture, config: Config, init: Init) -> tuple[Capture, Config, State, TrainingViews]:
    """The capture comes back split and shrunk, and the config with every setting filled in."""
    init = load(init) if isinstance(init, str | os.PathLike) else init
    config = complete(config, capture, init if isinstance(init, Mixture) else None)
    capture = capture.split(config.holdout).shrunk(config.max_size)
    team = init.team if isinstance(init, State) else ALONE
    if not isinstance(init, State):
        check_memory(capture, config, team)
    photos = load_photos(
        [capture.train[i] for i in schedule.own_views(len(capture.train), team.rank, team.size)]
    )
    if not any(team.allgather(any(photo.counted_pixels for photo in photos))):
        raise NsssError(
            f"The masks of {capture.root} hide every training photo. Black means ignore: invert them."
        )
    if isinstance(init, State):
        state = init
    else:
        state = state_of(config, *beginning(capture, config, init, capture.train, photos))
        state.provenance = provenance_of(capture, config.steps, init)
    return capture, config, state, TrainingViews(config, state, capture, photos)


def beginning(
    capture: Capture, config: Config, init: Mixture | None, views: Sequence[View], photos: Sequence[Photo]
) -> tuple[Parameters, Normalisation, Corrections | None]:
    """Without `init`, starting points are also sought in the `photos` of some training `views`."""
    if init is None:
        parameters, normalisation = start.from_capture(capture, views, photos, config)
    else:
        parameters, normalisation = start.from_model(init, capture, config)
    if not learns_corrections(config):
        return parameters, normalisation, None
    cameras = [normalisation.camera(view.camera) for view in capture.train]
    corrections = Corrections.none_yet(cameras, parameters.means)
    if init is not None and config.exposure:
        corrections.start_from([init.exposures.of(view.camera) for view in capture.train])
    return parameters, normalisation, corrections


def state_of(
    config: Config,
    parameters: Parameters,
    normalisation: Normalisation,
    corrections: Corrections | None = None,
) -> State:
    state = State(config, len(parameters), normalisation, corrections)
    pack(parameters, state.tables.parameters, state.xp)
    return state


def compiled_backend(config: Config, state: State, channels: Channels) -> Backend:
    """It takes a step on one blank component, so that compiling does not count as training time."""
    team, black = state.team, (0.0, 0.0, 0.0)
    switches = bool(state.corrections), team.size > 1, additions(config).lean_colour
    variant = Variant(family_named(config.kernel), channels, *switches)
    backend = team.shared(open_backend(config.device, variant))
    tables, photo = empty_tables(backend.zeros, 1), Photo.of(np.zeros((1, 1, 3), np.uint8))
    views = [viewpoint(Camera(1, 1, 1.0, 1.0, 0.5, 0.5), RenderSettings())] * team.size
    raster = backend.rasterise(backend.project(tables.parameters, 1, views), black)
    weights = loss_weights(config, config.steps)  # the last step runs every kernel of the loss
    d_planes = backend.loss(raster.planes, photo, black, weights, backend.zeros((LOSS_SUMS,)))
    backend.update(
        backend.rasterise_backward(raster, d_planes), tables, schedule.settings_at(config, 1, 1), 1, 0
    )
    return backend
