"""`nsss eval`: how close a model's renders are to the photos."""

import json
from pathlib import Path
from typing import Any

import click

from .views import capture_of, view_options, views_of


@click.command("eval")
@view_options
@click.option("--lpips", is_flag=True, help="Add LPIPS-VGG. Its weights, 553 MB, are fetched on first use.")
@click.option(
    "--lpips-range",
    type=click.Choice(["standard", "paper"]),
    help="LPIPS's input: standard is [-1, 1], the default; paper is [0, 1], as in the SSS paper.",
)
@click.option(
    "--lpips-weights",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read LPIPS's weights from this folder, and use no network.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each view's scores.")
def command(
    model: Path,
    data: Path | None,
    split: str | None,
    max_size: int | None,
    device: str,
    as_json: bool,
    **lpips: Any,
) -> None:
    """Score a model against photos: PSNR, SSIM and LPIPS.

    MODEL is a run folder or a model file.
    """
    from nsss.evaluate.scores import score
    from nsss.model import load

    mixture = load(model)
    split, views = views_of(capture_of(model, data, max_size), split)
    report = score(mixture, views, device, **lpips).as_json(split=split)
    click.echo(report if as_json else summary(json.loads(report)))


def summary(report: dict[str, Any]) -> str:
    """One line from what `eval --json` prints, or from a run's metrics.json."""
    kind = {"test": "held-out ", "train": "training ", "all": ""}[report["split"]]
    scores = f"PSNR {report['psnr']:.2f} dB, SSIM {report['ssim']:.4f}"
    if "lpips" in report:
        scores += f", LPIPS {report['lpips']:.4f} (VGG, input in {report['lpips_range']})"
    return f"{scores} on {len(report['views']):,} {kind}views, with {report['components']:,} components"
