"""`nsss fit`: train a model of a capture."""

import os
import shlex
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nsss.config import Config, allowed, choices
from nsss.errors import NsssError
from nsss.extras import require

from .console import tell
from .eval import summary
from .view import address_options, live_view
from .views import check_spz_axes, open_capture, spz_axes_option

if TYPE_CHECKING:
    from nsss.capture import Capture
    from nsss.files.spz import SpzAxes
    from nsss.runs.plan import Plan
    from nsss.team import Team

SETTINGS = {entry.name: entry for entry in fields(Config)}
COMMON = ["preset", "steps", "components", "max_size", "holdout", "seed", "device", "background"]
CORRECTIONS = ["exposure", "refine_poses"]
ABLATIONS = ["kernel", "scoop", "sampler"]


def setting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option for each setting that people often change. `--set` reaches the rest."""
    for name in reversed(COMMON + CORRECTIONS + ABLATIONS):
        entry, flag = SETTINGS[name], name.replace("_", "-")
        details: dict[str, Any] = {"default": None, "help": entry.metadata["meaning"]}
        if entry.type is bool:
            flag = f"{flag}/--no-{flag}"
        elif entry.type is int:
            details |= {"type": int, "metavar": "N"}
        elif name == "background":
            details |= {"metavar": "COLOUR"}
        else:
            details |= {"type": click.Choice(choices(entry))}
        command = click.option(f"--{flag}", name, callback=_check_option, **details)(command)
    return command


def _check_option(context: click.Context, option: click.Parameter, value: Any) -> Any:
    try:
        Config.of({str(option.name): value})
    except NsssError:
        raise click.BadParameter(f"{value} is not {allowed(SETTINGS[str(option.name)])}.") from None
    return value


def _list_settings(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        for name, entry in SETTINGS.items():
            click.echo(f"{name}\n    {entry.metadata['meaning']}\n    Takes {allowed(entry)}.")
        context.exit()


def _assignment(text: str) -> tuple[str, Any]:
    from nsss.runs.config_file import parsed

    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise NsssError(f"--set {text} has no value. Write --set KEY=VALUE.")
    with suppress(ValueError):
        return key, parsed(f"value = {value}")["value"]
    with suppress(ValueError):
        return key, float(value)  # such as .01, which TOML forbids
    if len(value) > 100:
        raise NsssError(f"--set {key} is too long or nested too deeply. Give a number or a word.")
    return key, value  # a bare word, such as gaussian


@click.command("fit")
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="RUN",
    help="The run's folder. Default: runs/<the capture's name>.",
)
@setting_options
@click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    metavar="FILE.toml",
    help="Settings from a file, such as a run's config.toml. Options beat it.",
)
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any setting. Repeatable.")
@click.option(
    "--list-settings",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_settings,
    help="Show every setting and exit.",
)
@click.option("--resume", is_flag=True, help="Continue the run from its checkpoint.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in the folder given with -o.")
@click.option(
    "--init", type=click.Path(path_type=Path), metavar="MODEL", help="Start a new run from a model."
)
@spz_axes_option
@click.option("--view", is_flag=True, help="Watch the training in a browser.")
@address_options
def command(**arguments: Any) -> None:
    """Train a model of a capture.

    DATA is a folder of photos with a COLMAP model or a transforms.json. Bare photos or a video get their
    poses first, as with `nsss poses`. Ctrl-C saves a checkpoint. Under mpiexec, the ranks share one model.
    """
    from nsss.ranks.launcher import launched_team
    from nsss.runs.fit import follow

    with launched_team() as team:
        requests = team.gather(arguments)
        if team.rank:
            follow(team)
        elif any(request != arguments for request in requests):
            raise NsssError(
                f"These {team.size} ranks would train one model together, but their commands differ. "
                "Give them all the same or, for separate runs, start each with its own `srun -n 1`."
            )
        else:
            _lead(team, **arguments)


def _lead(
    team: "Team",
    data: Path,
    output: Path | None,
    config_path: Path | None,
    assignments: tuple[str, ...],
    resume: bool,
    overwrite: bool,
    init: Path | None,
    spz_axes: "SpzAxes | None",
    view: bool,
    host: str,
    port: int | None,
    **options: Any,
) -> None:
    from nsss.runs.config_file import read_config_file
    from nsss.runs.fit import run
    from nsss.runs.plan import make_plan
    from nsss.runs.run_folder import RunFolder
    from nsss.runs.signals import Interrupted, Stopped, signal_of
    from nsss.train.memory import whole_model_device

    from .progress import training_progress

    config = Config(**options).over(Config.of(dict(map(_assignment, assignments))))
    if config_path:
        file = read_config_file(config_path)
        config, spz_axes = config.over(file.config), spz_axes if init else spz_axes or file.spz_axes
        init = init or file.init
    check_spz_axes(init, spz_axes)
    if view:
        require("viewer", "--view")
    capture, output = _capture_and_run(data, output, config, init, resume=resume, overwrite=overwrite)
    folder = RunFolder(output)
    try:
        plan = make_plan(capture, config, output, init, resume=resume, overwrite=overwrite, spz_axes=spz_axes)
        tell(_describe(plan, output, team.size))
        with ExitStack() as stack:
            shown = replace(plan, config=replace(plan.config, device=whole_model_device(plan.config, team)))
            watchers = [stack.enter_context(live_view(shown, host, port))] if view else []
            watchers.append(stack.enter_context(training_progress()))
            run(plan, lambda progress: [watch(progress) for watch in watchers], team)
    except Stopped as stop:
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        launcher = ["mpiexec", "-n", str(team.size)] if team.size > 1 else []
        again = join([*launcher, "nsss", "fit", str(data), "-o", str(output), "--resume"])
        model = f" The model is {folder.model}." if folder.model.exists() else ""
        raise Interrupted(stop.signal_number, f"{stop}{model} To continue: {again}") from None
    except KeyboardInterrupt as stop:
        saved = "Nothing was written."
        if capture.root.parent.resolve() == output.resolve():
            saved = f"Only the poses were saved, in {capture.root}."
        standing = f" The run in {output} is as it was." if folder.files() else ""
        raise Interrupted(signal_of(stop), f"Stopped while loading. {saved}{standing}") from None

    metrics = folder.read_metrics()
    try:
        click.echo(
            f"{summary(metrics)}\nTrained in {metrics['train_seconds']:,.1f} s. The model is {folder.model}"
        )
    except (LookupError, TypeError, ValueError):  # the user has rewritten metrics.json
        click.echo(f"The model is {folder.model}")
    if folder.report.exists():
        click.echo(f"Its report is {folder.report}")


def _capture_and_run(
    data: Path, output: Path | None, config: Config, init: Path | None, *, resume: bool, overwrite: bool
) -> tuple["Capture", Path]:
    """What to train on and where. Bare photos or a video get their poses first."""
    from nsss.poses.source import find_source, is_bare
    from nsss.runs.default_folder import default_folder
    from nsss.runs.plan import check_start
    from nsss.runs.posing import pose_in_run, posed_capture
    from nsss.runs.run_folder import RunFolder

    from .progress import step_progress

    if not is_bare(data):
        capture = open_capture(data)
        return capture, output or default_folder(capture, resume=resume)
    source = find_source(data)
    run = RunFolder(output or default_folder(source, resume=resume))
    run.check_usable(source, resume=resume, overwrite=overwrite)
    check_start(config, run, init, resume=resume)
    with step_progress() as on_progress:
        placement = pose_in_run(source, run, on_progress, resume=resume, overwrite=overwrite)
    if placement:
        tell(f"{placement}. {placement.advice}" if placement.advice else str(placement))
    return open_capture(posed_capture(source, run)), run.path


def _describe(plan: "Plan", output: Path, ranks: int) -> str:
    capture, config = plan.capture, plan.config
    largest = max((view.camera for view in capture.views), key=lambda camera: camera.width * camera.height)
    start = plan.init_path or (f"{len(capture.points):,} points" if len(capture.points) else "the photos")
    if plan.checkpoint:
        start = f"the checkpoint, after step {plan.checkpoint.step:,}"
    team = f", on {ranks} ranks" if ranks > 1 else ""
    return (
        f"Capture  {len(capture.train):,} photos to train on and {len(capture.test):,} held out, "
        f"at {largest.width}×{largest.height}\n"
        f"Start    from {start}\n"
        f"Device   {config.device}{team}\n"
        f"Preset   {config.preset}: {config.steps:,} steps, up to {config.components:,} components\n"
        f"Output   {output}"
    )
