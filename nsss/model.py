"""A trained scene: its components, how to draw them, and where they stand in the world."""

import logging
import os
from dataclasses import dataclass, field

import numpy as np

from nsss.files.layouts import Layout
from nsss.files.model_file import read_model_file, write_model_file
from nsss.parameters import Parameters, RenderSettings


@dataclass(eq=False)
class Mixture(Parameters):
    """A component's place in the capture's coordinates is `origin + means`.

    The origin is zero unless those coordinates are too large for float32, as UTM and ECEF are.
    """

    settings: RenderSettings = field(default_factory=RenderSettings)
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))  # (3,) float64

    def save(self, path: str | os.PathLike[str], format: Layout = "nsss") -> list[str]:
        """Write a PLY file. Returns a sentence for each thing that a foreign format cannot hold."""
        return write_model_file(path, self, self.settings, self.origin, format)


def load(path: str | os.PathLike[str]) -> Mixture:
    """Open a run folder, or a PLY file from nsss, the SSS authors' code or a Gaussian trainer."""
    file = read_model_file(path)
    for warning in file.warnings:
        logging.getLogger(__name__).warning(warning)
    return Mixture(**file.parameters.arrays(), settings=file.settings, origin=file.origin)
