"""`nsss check`: what is installed, which device will be used, and whether it all works."""

import json
import math
import platform
from contextlib import suppress
from typing import Any

import click

from nsss import __version__

PACKAGES = [
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "imageio",
    "pillow",
    "pycolmap",
    "cuda-toolkit",
    "numba-cuda",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
]
VERDICTS = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("-", None)}


@click.command("check")
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="With cuda, fail unless the GPU's kernels run and pass. With cpu, leave the GPU alone.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(device: str, as_json: bool) -> None:
    """Show versions and the device, test its kernels, and try each installed extra.

    The exit status is 1 if any of these fails. Having no usable GPU is a failure only with --device cuda.
    """
    from nsss.cuda.availability import why_unavailable
    from nsss.extras import MODULES
    from nsss.selftest import self_test

    from .trials import try_extra

    def say(heading: str, text: str, colour: str | None = None) -> None:
        if not as_json:  # as it goes, so that the report of a crash has all that came before
            click.echo(click.style(f"{heading:<10}", fg=colour) + text)

    def judge(passed: bool | None, text: str) -> None:
        heading, colour = VERDICTS[passed]
        say(heading, text, colour)

    reason = "not tried, because of --device cpu" if device == "cpu" else why_unavailable()
    report: dict[str, Any] = {
        "versions": versions(),
        "device": "cpu" if reason else "cuda",
        "cpu": describe_cpu(),
        "gpu": None if reason else describe_gpu(),
        "gpu_unavailable": reason,
        "checks": [],
        "extras": [],
    }
    say("versions", _listed(report["versions"]))
    say("cpu", report["cpu"])
    say("gpu", reason or report["gpu"])
    say("device", report["device"])

    failures = []
    if device == "cuda" and reason:
        failures.append(f"--device cuda: {reason}.")
    else:
        for check in self_test(gpu=reason is None):
            judge(check.passed, f"{check.name}: {check.value:.2g} (at most {check.limit:.2g})")
            value = check.value if math.isfinite(check.value) else None
            report["checks"].append(check._asdict() | {"value": value, "passed": check.passed})
        if not all(check["passed"] for check in report["checks"]):
            failures.append("The kernels give wrong results here. Please report this, with the output above.")
        for extra in MODULES:
            trial = try_extra(extra, report["device"])
            packages = f" ({_listed(trial.versions)})" if trial.versions else ""
            judge(trial.passed, f"{extra}{packages}: {trial.outcome}")
            report["extras"].append(trial._asdict())
            if trial.passed is False:
                failures.append(
                    f"The {extra} extra does not work. For the versions that were tested, run this in the "
                    f'nsss folder: pip install -c constraints.txt ".[{extra}]"'
                )
    if as_json:
        click.echo(json.dumps(report | {"passed": not failures}, allow_nan=False))
    if failures:
        raise click.ClickException("\n".join(failures))


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in versions.items())


def versions() -> dict[str, str]:
    from importlib import metadata

    found = {"nsss": __version__, "python": platform.python_version()}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def describe_cpu() -> str:
    import llvmlite.binding

    from nsss.cpu.launch import worker_count

    return f"{platform.machine()} ({llvmlite.binding.get_host_cpu_name()}), {worker_count()} threads"


def describe_gpu() -> str:
    from nsss.cuda.runtime import gpu

    free, total = gpu().free_bytes() / 2**30, gpu().total_bytes() / 2**30
    return f"{gpu().name} (sm_{gpu().architecture}), {free:.1f} of {total:.1f} GiB free"
