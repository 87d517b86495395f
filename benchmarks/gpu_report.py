"""All that needs a GPU, in under eight minutes: `make gpu-report`. It installs and fetches nothing."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import ROOT, python_running
from benchmarks.tables import Tables
from nsss.cuda.availability import gpu_present

DEVICE_TESTS = [
    *("tests/cuda", "tests/stages", "tests/test_rendering.py", "tests/test_gradients.py"),
    "--ignore=tests/cuda/test_check.py",  # needs nsss installed, and the command has a part of its own
    *("-k", "cuda and not (audit or emulator or tuning)"),
]
LINES_OF_A_FAILURE = 15
ALL_SECONDS = 470


class Part(NamedTuple):
    limit: int  # seconds; together they make `ALL_SECONDS`
    command: list
    missing: str | None = None  # why it cannot run here


def parts_for(options, journal):
    emulate, pytest = options.emulate, [sys.executable, "-m", "pytest", "-q", "--tb=short"]
    benchmark = [
        *pytest,
        "--benchmark-quiet",
        "--device=cuda",
        f"--journal={journal}",
        *["--emulate"] * emulate,
    ]
    benchmark += [f"--data={options.data.absolute()}"] if options.data else []
    workers = [f"--numprocesses={min(os.cpu_count(), 6)}"] if find_spec("xdist") else []

    on_device = ["env", "NUMBA_NUM_THREADS=2", *pytest, *DEVICE_TESTS, *workers]  # they share the cores

    def sanitized(tool):
        step = python_running("benchmarks.small_step", emulate=emulate)
        if emulate:  # the emulator checks every access itself
            return Part(25, step)
        sanitizer = shutil.which("compute-sanitizer")
        checks = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        return Part(25, [sanitizer, *checks, *step], None if sanitizer else "no compute-sanitizer")

    no_gsplat = "gsplat needs a real GPU" if emulate else None if find_spec("gsplat") else "no gsplat"
    return {
        "check": Part(60, [*python_running("cli.main", emulate=emulate), "check"]),  # compiles for the rest
        "tests": Part(70, [*pytest, "tests/cuda/test_sort.py"] if emulate else on_device),
        "memcheck": sanitized("memcheck"),
        "racecheck": sanitized("racecheck"),
        "stages": Part(
            90, [*benchmark, "benchmarks/test_step.py", "benchmarks/test_calls.py::test_renderer"]
        ),
        "fit": Part(50, [*benchmark, "benchmarks/test_calls.py::test_fit"]),
        "variants": Part(90, [*benchmark, "benchmarks/test_variants.py"]),
        "gsplat": Part(60, [*benchmark, "benchmarks/test_gsplat.py"], no_gsplat),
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
    parser.add_argument("parts", nargs="*", help="Default: all of them.")
    parser.add_argument("--data", type=Path, help="A capture. Default: the built-in sample.")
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
    if not options.emulate and not (gpu_present() and find_spec("cupy")):  # or the tests would be emulated
        parser.error(
            "this needs an NVIDIA GPU and CuPy: see what `nsss check` says, or rehearse with --emulate"
        )

    folder.mkdir(parents=True, exist_ok=True)
    journal.write_text("")
    whole_log.write_text("")
    outcomes, deadline = {}, time.monotonic() + ALL_SECONDS
    for name in options.parts or parts:
        started, log = time.monotonic(), folder / "part.txt"
        log.write_text("")
        part = parts[name]
        if name == "gsplat":  # it compiles itself on first use, so it gets the time that the others left
            part = part._replace(limit=max(part.limit, int(deadline - started)))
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
