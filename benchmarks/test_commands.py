"""What a user types, from the start of Python to its exit."""

import json

import pytest

from benchmarks.tables import duration
from benchmarks.workloads import sample_capture, scale_for

COMMANDS = """Commands
The tiny capture has nine photos of 64×48 pixels. *Cold* starts from an empty kernel cache."""


@pytest.fixture
def tiny_fit(device, tmp_path):
    capture = sample_capture(scale_for(device, toy=True))
    return "fit", capture, "--output", tmp_path / "run", "--overwrite", "--steps", 1, "--device", device


@pytest.fixture
def record(tables):
    def add(name, seconds, **cells):
        tables.add(COMMANDS, {"command": name}, {"time": duration(seconds), **cells})

    return add


def test_help(measure, command, record):
    record("`nsss --help`", measure(lambda: command("--help")))


def test_cold_start(measure, command, record, tiny_fit, tmp_path):
    seconds = measure(lambda: command(*tiny_fit, NSSS_CACHE_DIR=str(tmp_path / "cache")), once=True)
    record("`nsss fit --steps 1`, tiny, cold", seconds)


def test_warm_start(measure, command, record, tiny_fit):
    record("`nsss fit --steps 1`, tiny, warm", measure(lambda: command(*tiny_fit)))


def test_warm_eval(measure, command, record, tiny_fit, device, tmp_path):
    command(*tiny_fit)
    record("`nsss eval`, tiny, warm", measure(lambda: command("eval", tmp_path / "run", "--device", device)))


def test_fit_command(measure, command, record, scene, device, scale, tiny_fit, tmp_path):
    command(*tiny_fit)  # compiles
    options = [f"--{name.replace('_', '-')}={value}" for name, value in scale.fit.given().items()]
    run = tmp_path / "whole"
    seconds = measure(lambda: command("fit", scene.path, "-o", run, "--device", device, *options), once=True)
    metrics = json.loads((run / "metrics.json").read_text())
    cells = {"of which steps": duration(metrics["train_seconds"]), "PSNR": f"{metrics['psnr']:.2f} dB"}
    record(f"`{' '.join(['nsss fit', scene.name, *options])}`", seconds, **cells)


def test_eval_command(measure, command, record, scene, device, scale):
    components, size = scale.cases[1]
    line = "eval", scene.model_file(components), "--data", scene.path, "--max-size", size, "--device", device
    scored = f"{scene.name}, {components:,} components, {len(scene.capture.test)} views"
    record(f"`nsss eval --max-size={size}`: {scored}", measure(lambda: command(*line), once=True))
