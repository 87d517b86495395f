"""A trained scene: its components, how to draw them, and where they stand in the world."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nsss.camera import Camera
from nsss.exposures import Exposures
from nsss.files.layouts import Format
from nsss.files.model_file import ModelFile, read_model_file, subset
from nsss.files.provenance import Provenance
from nsss.files.saving import Saved, write_model_file
from nsss.files.spz import SpzAxes
from nsss.parameters import Array, Components, RenderSettings, on_host
from nsss.paths.framing import Framing, framing_of_cameras, framing_of_points, solid_points


@dataclass(eq=False)
class Mixture(Components):
    """A component's place in the capture's coordinates is `origin + means`.

    The origin is zero unless those coordinates are too large for float32, as UTM and ECEF are.
    """

    settings: RenderSettings = field(default_factory=RenderSettings)
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))  # (3,) float64
    cameras: Sequence[Camera] = field(default=(), repr=False)  # that it was trained from; a file keeps a few
    provenance: Provenance | None = None  # which photos it was trained on, if that is known
    up: np.ndarray | None = None  # (3,): the unit vector that another program's file says is up
    exposures: Exposures = field(default_factory=Exposures)  # of its capture's photos

    def subset(self, rows: Array) -> "Mixture":
        """The components that a mask or an array of indices picks."""
        return subset(self, rows)

    def on_host(self) -> "Mixture":
        """With NumPy's arrays."""
        arrays: dict[str, Array] = {name: on_host(array) for name, array in self.arrays().items()}
        return replace(self, **arrays)

    def framing(self, cameras: Sequence[Camera] = ()) -> Framing:
        """Its subject and which way is up: by these cameras, or else its own, or else by its components."""
        means, opacities = on_host(self.means), on_host(self.opacities)
        if cameras := cameras or self.cameras:
            return framing_of_cameras(cameras, solid_points(self.origin, means, opacities))
        return framing_of_points(self.origin + means, opacities, self.up)

    def save(
        self, path: str | os.PathLike[str], format: Format = "nsss", *, spz_axes: SpzAxes = "rub"
    ) -> list[str]:
        """Write the model as it is. Returns a sentence for each thing that a foreign format cannot hold."""
        return self.write(path, format, spz_axes).losses

    def write(self, path: str | os.PathLike[str], format: Format, spz_axes: SpzAxes) -> Saved:
        """`save`, with all that it has to report."""
        known = self.cameras, self.provenance, self.up
        return write_model_file(
            path, self, self.settings, self.origin, format, *known, spz_axes, self.exposures
        )

    @classmethod
    def of_file(cls, file: ModelFile) -> "Mixture":
        """The file's warnings go to the log."""
        for warning in file.warnings:
            logging.getLogger(__name__).warning(warning)
        return cls(
            **file.parameters.arrays(),
            settings=file.settings,
            origin=file.origin,
            cameras=file.cameras,
            provenance=file.provenance,
            up=file.up,
            exposures=file.exposures,
        )


def load(path: str | os.PathLike[str], *, spz_axes: SpzAxes | None = None) -> Mixture:
    """Open a run folder, a PLY file (nsss's, the SSS authors' or a Gaussian trainer's), .spz or .splat.

    `spz_axes="rdf"` is for a .spz that keeps a PLY's axes without saying so.
    """
    return Mixture.of_file(read_model_file(path, spz_axes))
