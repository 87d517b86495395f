from PIL import Image

from examples import torus


def test_a_scoop_makes_the_best_ring_of_two_components(tmp_path, capsys):
    torus.main(tmp_path / "torus.png")
    lines = capsys.readouterr().out.splitlines()[1:]
    psnrs = {name: float(score.split()[0]) for name, score in (line.split(":") for line in lines)}
    assert psnrs["splat + scoop"] > max(psnrs["2 splats"], psnrs["splat + black splat"]) + 2
    with Image.open(tmp_path / "torus.png") as picture:
        assert picture.size == (6 * torus.SIZE, torus.SIZE)
