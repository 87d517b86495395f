"""A run's report: one page that holds all that it shows, and names no place on the user's disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import jinja2
import numpy as np

from nsss import __version__
from nsss.capture.wording import printable
from nsss.evaluate.charts import Ticks, curve, histogram
from nsss.evaluate.gallery import ERROR_COLOURS, MAX_ERROR, Gallery, data_url
from nsss.evaluate.scores import Scores
from nsss.model import Mixture
from nsss.parameters import on_host

MAX_LISTED_VIEWS = 1000
BINS = 40  # even, so that splats and scoops share none
NU_AXIS = Ticks([0, 1, 2, 3, 4], ["1", "10", "100", "1,000", "10,000"])
OPACITY_AXIS = Ticks([-1, -0.5, 0, 0.5, 1], ["−1", "−0.5", "0", "0.5", "1"])


@dataclass(frozen=True)
class Run:
    """How the model came about."""

    name: str
    steps: int
    seconds: float
    held_out: bool  # whether the scored views are
    settings: Mapping[str, object]
    log: Mapping[str, list[tuple[int, float]]]  # the steps and values of loss, test_psnr and components
    seen_before: int = 0  # views left unscored, since the model that it started from was trained on them


def report_page(run: Run, model: Mixture, scores: Scores, gallery: Gallery) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"data_url": data_url, "file_name": _file_name, "grouped": "{:,}".format}
    nus, opacities = on_host(model.nus), on_host(model.opacities)
    return pages.get_template("report.html").render(
        run=run,
        version=__version__,
        provenance=model.provenance,
        scores=scores,
        listed=sorted(scores.views, key=lambda view: view.psnr)[:MAX_LISTED_VIEWS],
        exhibits=gallery.exhibits,
        error_colours=ERROR_COLOURS,
        max_error=MAX_ERROR,
        curves={name: curve(run.log[name], run.steps, whole=name == "components") for name in run.log},
        nus=histogram(np.log10(nus), NU_AXIS, BINS) if model.settings.kernel != "gaussian" else None,
        median_nu=np.median(nus),
        opacities=histogram(opacities, OPACITY_AXIS, BINS),
        scoops=np.count_nonzero(opacities < 0),
    )


def _file_name(name: str) -> str:
    """The way to a photo outside the photos' folder may lead through its owner's home, so it is left out."""
    path = PureWindowsPath(name)
    return printable(f"…/{path.name}" if path.root or path.parts[:1] == ("..",) else name)
