"""The GPU's stages under each alternative to `nsss.cuda.tuning`'s defaults."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.processes import ROOT, python_running
from benchmarks.tables import duration, figure
from nsss.cuda.tuning import VARIABLE

TITLE = f"""Kernel variants
Each row sets `{VARIABLE}`. The default runs first and last, which shows the noise."""
VARIANTS = [
    "tile=32,patches=8",
    "tile=32",
    "patches=2",
    "patches=8",
    "backward_registers=64",
    "update_registers=80",
    "update_registers=168",
    "component_threads=64",
    "component_threads=256",
    "sort_items=4",
    "sort_items=16",
]


def test_variants(headline, device, tables, pytestconfig):
    if device != "cuda":
        pytest.skip("only the GPU's kernels have variants")
    option, scene, name = pytestconfig.option, headline.scene, str(headline)  # naming it trains its model
    variants = VARIANTS[:1] if option.toy else VARIANTS

    def run(tuning, module, *arguments):
        command = [*python_running(module, emulate=option.emulate), *arguments]
        environment = os.environ | {VARIABLE: tuning}
        return subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:  # compile side by side, then time one by one
        pool.map(lambda tuning: run(tuning, "benchmarks.small_step"), variants)

    steps, losses, failed = {}, {}, []
    for label, tuning in [("default", ""), *zip(variants, variants, strict=True), ("default again", "")]:
        result = run(tuning, "benchmarks.variant", scene.path, *["--toy"] * option.toy)
        if result.returncode:
            failed.append(label)
            continue
        report = json.loads(result.stdout.splitlines()[-1])
        steps[label], losses[label] = sum(report["seconds"].values()), report["loss"]
        cells = {stage: duration(seconds) for stage, seconds in report["seconds"].items()}
        cells |= {"step": duration(steps[label]), "mean loss": f"{losses[label]:.5f}"}
        tables.add(TITLE, {"capture": scene.name, "variant": label}, cells)

    assert not failed
    assert losses == pytest.approx(dict.fromkeys(losses, losses["default"]), rel=1e-3)
    best = min(steps, key=steps.get)
    gain = figure(steps["default"] / steps[best], "×")
    tables.summarise(
        f"the best variant against the default: {name}", gain if option.emulate else f"{gain} ({best})"
    )
