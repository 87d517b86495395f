"""`nsss eval`: how close a model's renders are to the photos."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from .views import capture_of, view_options, views_of


@click.command("eval")
@view_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each view's scores.")
def command(
    model: Path, data: Path | None, split: str | None, max_size: int | None, device: str, as_json: bool
) -> None:
    """Score a model against photos: PSNR and SSIM.

    MODEL is a run folder or a model file.
    """
    from nsss.evaluate.scores import score
    from nsss.model import load

    mixture = load(model)
    split, views = views_of(capture_of(model, data, max_size), split)
    scores = score(mixture, views, device)
    if as_json:
        click.echo(json.dumps(asdict(scores) | {"split": split}, indent=2, allow_nan=False))
    else:
        click.echo(summary(scores.psnr, scores.ssim, len(scores.views), split, scores.components))


def summary(psnr: float, ssim: float, views: int, split: str, components: int) -> str:
    kind = {"test": "held-out ", "train": "training ", "all": ""}[split]
    return f"PSNR {psnr:.2f} dB, SSIM {ssim:.4f} on {views:,} {kind}views, with {components:,} components"
