"""The paper's experiments, at a size that fits a CPU or, with --full, at the paper's size."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import click
from matplotlib.figure import Figure

import nsss
from benchmarks.disturbing import with_gains, with_passers_by, with_shaken_poses
from benchmarks.tables import Tables, percentage
from nsss.optim.sghmc import DEAD_OPACITY
from nsss.train import additions

SMALL = nsss.Config(steps=2000, components=30_000, max_size=400)
FULL = nsss.Config(steps=30_000, components=1_000_000, max_size=1600)
BUDGET_SHARES = (0.25, 0.5, 1, 1.5, 2)


class Recipe(NamedTuple):
    config: nsss.Config = nsss.Config()
    without: str | None = None  # one of the `Additions`, which have no setting


BASELINE, SSS = "Gaussians, Adam, no scoops", "the default"
ABLATION = {
    SSS: Recipe(),
    BASELINE: Recipe(nsss.Config(kernel="gaussian", sampler="adam", scoop=False)),
    "Student's t": Recipe(nsss.Config(kernel="student")),
    "no scoops": Recipe(nsss.Config(scoop=False)),
    "Adam": Recipe(nsss.Config(sampler="adam")),
    "no exposure": Recipe(nsss.Config(exposure=False)),
    "no pose refinement": Recipe(nsss.Config(refine_poses=False)),
    "no `fill_gaps`": Recipe(nsss.Config(fill_gaps=False)),
    **{f"no `{name}`": Recipe(without=name) for name in additions.Additions._fields},
}
UNCORRECTED = Recipe(nsss.Config(exposure=False, refine_poses=False))


class Run(NamedTuple):
    model: nsss.Mixture
    psnr: float
    ssim: float
    seconds: float


read_capture = cache(nsss.read_capture)


def fitted(capture, config, without=None, on_step=None):
    switched_off = {without: getattr(additions.Additions(), without)} if without else {}
    with mock.patch.object(additions, "OWN", additions.OWN._replace(**switched_off)):
        return nsss.fit(capture, config, on_step)


@cache
def run(path: Path, config: nsss.Config, without: str | None) -> Run:
    """Experiments share runs."""
    capture, seconds = read_capture(path), []
    model = fitted(capture, config, without, lambda progress: seconds.append(progress.seconds))
    scores = nsss.score(model, capture.shrunk(config.max_size).test)
    click.echo(f"{path.name}: {scores.psnr:.2f} dB in {seconds[-1]:.0f} s with {config.given()}", err=True)
    return Run(model, scores.psnr, scores.ssim, seconds[-1])


def compare(title, variants, paths, size, tables):
    for name, variant in variants.items():
        runs = [run(path, variant.config.over(size), variant.without) for path in paths]
        cells = {path.name: f"{each.psnr:.2f}" for path, each in zip(paths, runs, strict=True)}
        cells["mean"] = f"{fmean(each.psnr for each in runs):.2f}"
        cells["SSIM"] = f"{fmean(each.ssim for each in runs):.3f}"
        cells["seconds"] = f"{fmean(each.seconds for each in runs):.1f}"
        dead = (float((abs(each.model.opacities) < DEAD_OPACITY).mean()) for each in runs)
        tables.add(title, {"": name}, cells | {"dead, at most": percentage(max(dead))})


def recipes(paths, size, tables, plot):
    variants = {"default": Recipe(), "`paper`": Recipe(nsss.Config(preset="paper"))}
    compare("Recipes", variants, paths, size, tables)


def ablation(paths, size, tables, plot):
    compare("Ablation", ABLATION, paths, size, tables)


def sweep(paths, size, tables, plot):
    budgets = [round(share * size.components) for share in BUDGET_SHARES]
    figure = Figure(figsize=(5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    for name in (BASELINE, SSS):
        configs = [ABLATION[name].config.over(replace(size, components=budget)) for budget in budgets]
        psnrs = [fmean(run(path, config, None).psnr for path in paths) for config in configs]
        tables.add(
            "Budget sweep", {"": name}, {f"{n:,}": f"{p:.2f}" for n, p in zip(budgets, psnrs, strict=True)}
        )
        axes.plot(budgets, psnrs, "o-", label=name)
    axes.set(xscale="log", xlabel="components", ylabel="held-out PSNR (dB)")
    axes.set_title(", ".join(path.name for path in paths))
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(plot, dpi=120)


def zoom(paths, size, tables, plot):
    """Only captures whose photos are twice as large as the training size can show this."""
    filters = {"default": nsss.Config(), "no blur": nsss.Config(blur=0, compensate=False)}
    for path in paths:
        capture = read_capture(path)
        if max(capture.test[0].camera.width, capture.test[0].camera.height) < 2 * size.max_size:
            continue
        for name, variant in filters.items():
            model = run(path, variant.over(size), None).model
            sides = size.max_size // 2, size.max_size, 2 * size.max_size
            cells = {
                f"{side} px": f"{nsss.score(model, capture.shrunk(side).test).psnr:.2f}" for side in sides
            }
            tables.add("Other sizes", {"capture": path.name, "filter": name}, cells)


def disturbances(paths, size, tables, plot):
    """On the first capture."""
    capture, clean = read_capture(paths[0]), run(paths[0], size, None).psnr
    with TemporaryDirectory() as folder:
        exposed = with_gains(capture, Path(folder, "gains"))
        cases = {
            "exposure": (exposed, UNCORRECTED),
            "poses": (with_shaken_poses(capture), UNCORRECTED),
            "both": (with_shaken_poses(exposed), UNCORRECTED),
            "passers-by": (with_passers_by(capture, Path(folder, "passers")), Recipe(without="doubt")),
        }
        for name, (disturbed, naive) in cases.items():
            plain, corrected = (
                nsss.score(
                    fitted(disturbed, config.over(size), without), capture.shrunk(size.max_size).test
                ).psnr
                for config, without in (naive, Recipe())
            )
            cells = {"clean": f"{clean:.2f}", "uncorrected": f"{plain:.2f}", "corrected": f"{corrected:.2f}"}
            cells["won back"] = percentage((corrected - plain) / (clean - plain or math.nan))
            tables.add(f"Disturbed photos of {paths[0].name}", {"disturbed": name}, cells)


EXPERIMENTS = {each.__name__: each for each in (recipes, ablation, sweep, zoom, disturbances)}


@click.command(help=__doc__)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="DATA..."
)
@click.option("--only", multiple=True, type=click.Choice(list(EXPERIMENTS)), help="Repeatable.")
@click.option("--full", is_flag=True, help="30,000 steps, a million components and 1,600 px, for a GPU.")
@click.option("--steps", type=int, help="In place of 2,000 or 30,000.")
@click.option("--plot", type=click.Path(path_type=Path), default="sweep.png", show_default=True)
def main(paths, only, full, steps, plot):
    tables, size = Tables(), nsss.Config(steps=steps).over(FULL if full else SMALL)
    for name in only or EXPERIMENTS:
        EXPERIMENTS[name](paths, size, tables, plot)
    click.echo(tables.markdown())


if __name__ == "__main__":
    main()
