"""`nsss check`: what is installed, which device will be used, and whether its kernels work."""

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
    "pycolmap",
    "numba-cuda",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
]


@click.command("check")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Show versions and the device, and test its kernels.

    The exit status is 1 if a test fails. Having no usable GPU is not a failure.
    """
    from nsss.cuda.availability import why_unavailable
    from nsss.selftest import self_test

    reason = why_unavailable()
    report: dict[str, Any] = {
        "versions": versions(),
        "device": "cpu" if reason else "cuda",
        "cpu": describe_cpu(),
        "gpu": None if reason else describe_gpu(),
        "gpu_unavailable": reason,
    }
    if not as_json:  # before the tests, so that a report of a crash has these
        click.echo(
            "versions  " + ", ".join(f"{name} {number}" for name, number in report["versions"].items())
        )
        click.echo(
            f"cpu       {report['cpu']}\ngpu       {report['gpu'] or reason}\ndevice    {report['device']}"
        )

    checks = self_test(gpu=reason is None)
    report["passed"] = all(check.passed for check in checks)
    report["checks"] = [
        {
            **check._asdict(),
            "value": check.value if math.isfinite(check.value) else None,
            "passed": check.passed,
        }
        for check in checks
    ]
    if as_json:
        click.echo(json.dumps(report, allow_nan=False))
    else:
        for check in checks:
            verdict = click.style("ok    ", fg="green") if check.passed else click.style("FAILED", fg="red")
            click.echo(f"{verdict}    {check.name}: {check.value:.2g} (at most {check.limit:.2g})")
    if not report["passed"]:
        raise click.ClickException(
            "The kernels give wrong results here. Please report this, with the output above."
        )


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
