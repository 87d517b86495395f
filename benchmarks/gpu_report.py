"""All that needs a GPU, in calls of under ten minutes: `make gpu-report`. It installs and fetches nothing."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from configparser import ConfigParser
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import ROOT, python_running
from benchmarks.tables import Tables

DEVICE_TESTS = [
    *("tests/cuda", "tests/stages", "tests/test_rendering.py", "tests/test_gradients.py"),
    "--ignore=tests/cuda/test_check.py",  # needs nsss installed, and the command has a part of its own
    *("-k", "cuda and not (audit or emulator or tuning or test_benchmarks)"),
]
LINES_OF_A_FAILURE = 15
SAMPLE, SAMPLE_SIZE = ROOT / ".benchmarks/large-sample", (1240, 930)  # the budget is a component for a pixel
HEADLINES = ["check", "stages", "fit", "tests", "memcheck", "racecheck"]  # the most wanted come first
ON_A_CAPTURE = {"stages", "fit", "variants", "gsplat"}
A_CALL = 500  # seconds, for a part that needs a call of its own; the sample's come on top

TRY_THE_GPU = "from nsss.cuda.availability import why_unavailable; raise SystemExit(why_unavailable())"
WRITE_SAMPLE = f"from nsss.sample import write_sample; write_sample({str(SAMPLE)!r}, size={SAMPLE_SIZE})"
BUILD_GSPLAT = """import gsplat, torch
gsplat.quat_scale_to_covar_preci(torch.ones(1, 4).cuda(), torch.ones(1, 3).cuda())"""


class Part(NamedTuple):
    limit: int  # seconds
    command: list
    missing: str | None = None  # why it cannot run here


def missing_packages(names, *, emulate):
    """All that these parts need and this Python lacks. nsss itself need not be installed."""
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    everywhere = [
        line for line in setup["options"]["install_requires"].strip().split("\n") if ";" not in line
    ]
    needed = [re.match(r"[\w-]+", line)[0] for line in everywhere]
    needed += ["hypothesis", "numba-cuda", "pytest", "pytest-benchmark"]
    installed = {each.name.lower().replace("_", "-") for each in distributions()}
    modules = [] if emulate else ["cupy", *["gsplat", "torch"] * any("gsplat" in name for name in names)]
    return [name for name in needed if name not in installed] + [m for m in modules if not find_spec(m)]


def parts_for(options, journal):
    emulate, pytest = options.emulate, [sys.executable, "-m", "pytest", "-q", "--tb=short"]
    benchmark = [
        *pytest,
        "--benchmark-quiet",
        "--device=cuda",
        f"--journal={journal}",
        *["--emulate"] * emulate,
    ]
    benchmark += [f"--data={(options.data or SAMPLE).absolute()}"] if options.data or not emulate else []
    workers = [f"--numprocesses={min(os.cpu_count(), 6)}"] if find_spec("xdist") else []

    on_device = ["env", "NUMBA_NUM_THREADS=2", *pytest, *DEVICE_TESTS, *workers]  # they share the cores

    def sanitized(tool):
        step = python_running("benchmarks.small_step", emulate=emulate)
        if emulate:  # the emulator checks every access itself
            return Part(25, step)
        sanitizer = shutil.which("compute-sanitizer")
        checks = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        return Part(25, [sanitizer, *checks, *step], None if sanitizer else "no compute-sanitizer")

    no_gsplat = "gsplat needs a real GPU" if emulate else None
    steps = ["benchmarks/test_step.py", "benchmarks/test_calls.py::test_renderer"]
    return {
        "sample": Part(70, [sys.executable, "-c", WRITE_SAMPLE]),
        "check": Part(80, [*python_running("cli.main", emulate=emulate), "check", "--device=cuda"]),
        "stages": Part(170, [*benchmark, *steps]),
        "fit": Part(100, [*benchmark, "benchmarks/test_calls.py::test_fit"]),
        "tests": Part(100, [*pytest, "tests/cuda/test_sort.py"] if emulate else on_device),
        "memcheck": sanitized("memcheck"),
        "racecheck": sanitized("racecheck"),
        "variants": Part(A_CALL, [*benchmark, "benchmarks/test_variants.py"]),
        "build-gsplat": Part(A_CALL, [sys.executable, "-c", BUILD_GSPLAT], no_gsplat),
        "gsplat": Part(A_CALL, [*benchmark, "benchmarks/test_gsplat.py"], no_gsplat),
    }


def run(part, log):
    """The outcome, in words."""
    if part.missing:
        return f"skipped: {part.missing}"
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        process = subprocess.Popen(
            part.command, cwd=ROOT, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        return "FAILED" if process.wait(part.limit) else "passed"
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # with all that it started
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=HEADLINES, help=f"Default: {' '.join(HEADLINES)}.")
    parser.add_argument("--data", type=Path, help="A capture. Default: the built-in sample, at a megapixel.")
    parser.add_argument("--output", type=Path, default=ROOT / ".benchmarks/gpu-report")
    parser.add_argument(
        "--emulate", action="store_true", help="Rehearse on the CPU, at toy size and untimed."
    )
    options = parser.parse_args()
    folder = options.output.absolute()
    journal, whole_log = folder / "figures.jsonl", folder / "log.txt"
    parts = parts_for(options, journal)
    if set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    names = options.parts
    if missing := missing_packages(names, emulate=options.emulate):
        sys.exit(f"Install these first: {' '.join(missing)}")
    # Without a GPU the tests would be emulated. Another process asks, so that this one holds none of it.
    if not options.emulate and subprocess.run([sys.executable, "-c", TRY_THE_GPU], cwd=ROOT).returncode:
        sys.exit("The GPU cannot be used. --emulate rehearses without one.")
    if ON_A_CAPTURE.intersection(names) and not (options.data or options.emulate):
        names = ["sample", *names]

    folder.mkdir(parents=True, exist_ok=True)
    journal.write_text("")
    whole_log.write_text("")
    outcomes = {}
    for name in names:
        started, log = time.monotonic(), folder / "part.txt"
        log.write_text("")
        part = parts[name]
        outcome = outcomes[name] = run(part, log)
        said = log.read_text(errors="replace")
        log.unlink()
        with whole_log.open("a") as file:
            print(f"===== {name}: {outcome}\n{said}", file=file)
        print(f"{name}: {outcome}, after {time.monotonic() - started:.0f} of {part.limit} s", flush=True)
        if "FAILED" in outcome:
            print(*said.partition("\n### ")[0].splitlines()[-LINES_OF_A_FAILURE:], sep="\n", flush=True)

    tables = Tables()
    tables.replay(journal)
    for name, outcome in outcomes.items():
        tables.summarise(f"{name}, emulated" if options.emulate else name, outcome)
    (folder / "report.md").write_text(f"{tables.markdown()}\n")
    print(f"\n{tables.markdown()}")
    sys.exit(any("FAILED" in outcome for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
