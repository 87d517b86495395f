"""`nsss export`, from the start of Python to its exit."""

import pytest

import nsss
from benchmarks.tables import duration
from nsss.export.exporting import export_model

EXPORTS = """Exports
`nsss export` with its default fit and its score, and (*plain*) of Gaussians from a PLY with `--no-score`."""


@pytest.mark.parametrize("suffix", [".ply", ".spz", ".splat"])
@pytest.mark.parametrize("which", [0, 1], ids=["small", "large"])
def test_export(measure, command, tables, scene, device, scale, tmp_path, which, suffix):
    components, size = scale.cases[which]
    model, output = scene.model_file(components), tmp_path / f"export{suffix}"
    line = "export", model, "--data", scene.path, "--device", device, "-o", output, "--overwrite"
    command(*line, "--max-size", 16, "--steps", 1)  # compiles
    seconds = measure(lambda: command(*line, "--max-size", size), once=True)

    views = scene.capture.shrunk(size).test
    before, after = (nsss.score(nsss.load(path), views, device).psnr for path in (model, output))
    cells = {"time": duration(seconds), "PSNR": f"{before:.2f} → {after:.2f} dB"}
    tables.add(EXPORTS, {"scene": scene.name, "components": f"{components:,}", "to": suffix}, cells)


@pytest.mark.parametrize("suffix", [".ply", ".spz", ".splat"])
@pytest.mark.parametrize("which", [0, -1], ids=["small", "large"])
def test_plain_conversion(measure, command, tables, scene, device, scale, tmp_path, which, suffix):
    components, gaussians = scale.cases[which].components, tmp_path / "gaussians.ply"
    export_model(nsss.load(scene.model_file(components)), gaussians, steps=0, score=False, device=device)
    line = "export", gaussians, "-o", tmp_path / f"export{suffix}", "--overwrite", "--no-score"
    cells = {"plain": duration(measure(lambda: command(*line)))}
    tables.add(EXPORTS, {"scene": scene.name, "components": f"{components:,}", "to": suffix}, cells)
