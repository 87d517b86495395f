"""What is timed: trained models of several sizes, and trainers that step on them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import nsss
from benchmarks.processes import ROOT
from benchmarks.stopwatch import wait_for
from nsss import start
from nsss.arrays import thinned
from nsss.capture import load_photos
from nsss.corrections.learning import Corrections, learns_corrections
from nsss.photo import Photo
from nsss.sample import write_sample
from nsss.train.loss import LOSS_INTERVAL
from nsss.train.preparing import state_of
from nsss.train.presets import complete
from nsss.train.schedule import relocation_rounds

KEPT = ROOT / ".benchmarks"  # delete it to train the models afresh
VIEWS = 4
RUN_STEPS = 30_000


class Case(NamedTuple):
    components: int
    size: int  # the picture's longer side

    def __str__(self):
        return f"{self.components}-at-{self.size}px"


class Scale(NamedTuple):
    """How large everything is."""

    cases: list[Case]
    headline: Case  # the one that peers and memory are measured on
    training: dict[int, tuple[int, int]]  # each model's steps and photo size; it grows from the one before
    fit: nsss.Config
    sample: dict
    streamed_bytes: int
    fma_rounds: int
    epochs_between_waits: int = 1


def scale_for(device, *, toy):
    if toy:
        cases, fit = [Case(100, 32), Case(200, 48)], nsss.Config(steps=12, components=200, max_size=32)
        return Scale(
            cases, cases[1], {100: (4, 32), 200: (14, 32)}, fit, {"views": 9, "size": (64, 48)}, 2**16, 1
        )
    megapixel, longer = Case(1_000_000, 1240), 10 if device == "cuda" else 1
    return Scale(
        cases=[Case(10_000, 400), Case(100_000, 800), megapixel, Case(1_000_000, 1600)],
        headline=megapixel,
        training={10_000: (1500, 400), 100_000: (400 * longer, 800), 1_000_000: (80 * longer, 800)},
        fit=nsss.Config(steps=10_000)
        if device == "cuda"
        else nsss.Config(steps=1000, components=30_000, max_size=400),
        sample={},
        streamed_bytes=2**29,
        fma_rounds=2000,
        epochs_between_waits=LOSS_INTERVAL // VIEWS if device == "cuda" else 1,
    )


def sample_capture(scale):
    folder = KEPT / ("toy-sample" if scale.sample else "sample")
    write_sample(folder, **scale.sample)
    return folder


@dataclass
class Scene:
    """A capture, and its models. Each is trained on first use, and kept between runs."""

    path: Path
    device: str
    scale: Scale

    @cached_property
    def capture(self):
        return nsss.read_capture(self.path)

    @property
    def name(self):
        return self.capture.root.name

    def model_file(self, components):
        steps, size = self.scale.training[components]
        place = hashlib.sha256(bytes(self.capture.root)).hexdigest()[:8]
        path = KEPT / "models" / f"{self.name}-{place}-{components}-{steps}.ply"
        if not path.exists():
            config, init = (
                nsss.Config(device=self.device, steps=steps, components=components, max_size=size),
                None,
            )
            if smaller := [count for count in self.scale.training if count < components]:
                config = replace(config, growth=1.0, recycle_start=0.0, growth_stop=0.0)
                init = self.model_file(max(smaller))
            path.parent.mkdir(parents=True, exist_ok=True)
            nsss.fit(self.capture, config, init=init).save(path)
        return path


@dataclass
class Workload:
    """A trained model, and a few of its training views at the case's size."""

    scene: Scene
    case: Case

    @cached_property
    def model(self):
        return nsss.load(self.scene.model_file(self.case.components))

    @cached_property
    def views(self):
        return [view.shrunk(self.case.size) for view in thinned(self.scene.capture.train, VIEWS)]

    @cached_property
    def cameras(self):
        """Larger than the photos' files if need be."""
        return [_with_longer_side(view.camera, self.case.size) for view in self.views]

    @cached_property
    def photos(self):
        return list(map(_stretched, load_photos(self.views), self.cameras))

    @property
    def label(self):
        """The cells that name it in a table."""
        pixels = f"{self.cameras[0].width}×{self.cameras[0].height}"
        return {"capture": self.scene.name, "components": f"{len(self.model):,}", "pixels": pixels}

    @property
    def round_steps(self):
        """The steps that are timed together, in which each view comes equally often."""
        return len(self.views) * self.scene.scale.epochs_between_waits

    def __str__(self):
        return "{capture}, {components} components, {pixels}".format(**self.label)

    def trainer(self, **settings):
        capture = self.scene.capture
        config = replace(steady_config(capture, self.scene.device, len(self.model)), **settings)
        return steady_trainer(
            config, start.from_model(self.model, capture, config), self.cameras, self.photos
        )


def steady_config(capture, device, components):
    return complete(
        nsss.Config(device=device, steps=RUN_STEPS, components=components, growth_stop=0), capture
    )


def steady_trainer(config, beginning, cameras, photos):
    """A trainer late in a long run: at full size and degree, past relocation, and with small rates."""
    (parameters, normalisation), corrections = beginning, None
    if learns_corrections(config):
        corrections = Corrections.none_yet(list(map(normalisation.camera, cameras)), parameters.means)
    state = state_of(config, parameters, normalisation, corrections)
    state.step = relocation_rounds(config).stop
    views = [nsss.View.of(str(i), cameras[i], photo.over()) for i, photo in enumerate(photos)]
    return nsss.Trainer(nsss.Capture.of(views), replace(config, holdout=0, max_size=0), init=state)


def take_steps(trainer, steps):
    """Returns the recent loss, once the device has finished."""
    for _ in range(steps):
        progress = trainer.step()
    wait_for(trainer.backend)
    return progress.loss


def _with_longer_side(camera, size):
    factor = size / max(camera.width, camera.height)
    return camera.resized(round(camera.width * factor), round(camera.height * factor))


def _stretched(photo, camera):
    size = camera.width, camera.height
    colour = Image.fromarray(photo.over()).resize(size, Image.Resampling.BICUBIC)
    return Photo.of(np.asarray(colour))
