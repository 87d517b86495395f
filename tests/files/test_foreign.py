"""Other programs' files and folders, as they write them."""

import gzip

import numpy as np
import pytest

import nsss
from nsss.errors import NsssError
from nsss.files.finding import find_model
from nsss.files.ply import read_ply, write_ply
from nsss.parameters import SH_CONSTANT
from tests.files.models import plain_gaussians
from tests.test_model import write_foreign


def commented(path, *comments):
    plain_gaussians().save(path, "3dgs")
    write_ply(path, read_ply(path).vertices, comments)
    return nsss.load(path)


@pytest.mark.parametrize(
    ("comments", "compensate", "blur"),
    [
        (["SplatRenderMode: mip"], True, 0.3),
        (["Exported from Brush", "SplatRenderMode: Mip"], True, 0.1),
        (["Exported from Brush", "SplatRenderMode: default"], False, 0.3),
        (["postshot.anti_aliasing=1"], True, 0.3),
        (["postshot.anti_aliasing=0"], False, 0.3),
        (["antialiased 1"], True, 0.3),
        (["antialiased 1", "antialiased 0"], False, 0.3),
        (["train_flags antialiasing"], True, 0.3),
    ],
)
def test_a_header_says_whether_a_model_is_antialiased(tmp_path, comments, compensate, blur):
    settings = commented(tmp_path / "a.ply", *comments).settings
    assert (settings.compensate, settings.blur) == (compensate, blur)


@pytest.mark.parametrize("name", ["b.ply", "b.spz"])
def test_an_antialiased_model_stays_so_in_an_export(tmp_path, name):
    model = commented(tmp_path / "a.ply", "SplatRenderMode: mip")
    exported = nsss.export_model(model, tmp_path / name, score=False)
    assert nsss.load(tmp_path / name).settings == model.settings
    assert not [note for note in exported.notes if "compensate" in note or "fitted" in note]


def test_discs_are_refused_even_with_three_scales(tmp_path):
    with pytest.raises(NsssError, match="2DGS"):
        commented(tmp_path / "a.ply", "SplatRenderMode: 2dgs")


@pytest.mark.parametrize(
    ("axis", "up"),
    [("z", (0, 0, 1)), ("y", (0, -1, 0)), ("0 -3 -4", (0, -0.6, 0.8)), ("[3, 4, 0]", (-0.6, 0.8, 0))]
    + [(junk, (0, -1, 0)) for junk in ("0 0 0", "nan 1 1", "1", "sideways")],
)
def test_a_header_says_which_way_is_up_and_copies_keep_it(tmp_path, axis, up):
    model = commented(tmp_path / "a.ply", f"Vertical Axis: {axis}")
    model.save(tmp_path / "b.ply")
    for each in (model, nsss.load(tmp_path / "b.ply")):
        np.testing.assert_allclose(each.framing().up, up, atol=1e-6)
    nsss.export_model(model, tmp_path / "c.ply", upright=True, score=False)
    np.testing.assert_allclose(nsss.load(tmp_path / "c.ply").framing().up, (0, -1, 0), atol=1e-6)


@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_plain_colours_are_read(tmp_path, caplog, kind, white):
    path, colour = tmp_path / "a.ply", {"red": white, "green": 0, "blue": white / 5}
    vertices = read_ply(write_foreign(path, without=["f_dc_0", "f_dc_1", "f_dc_2"], **colour)).vertices
    write_ply(path, vertices.astype([(n, kind if n in colour else "f4") for n in vertices.dtype.names]))
    np.testing.assert_allclose(nsss.load(path).harmonics * SH_CONSTANT + 0.5, [[[1, 0, 0.2]]], atol=1e-6)
    assert not caplog.messages


def test_a_spz_can_keep_a_plys_axes(tmp_path):
    model, path = plain_gaussians(), tmp_path / "a.spz"
    model.save(path, "spz")
    usual = nsss.load(path)
    model.save(path, "spz", spz_axes="rdf")
    stored = gzip.decompress(path.read_bytes())
    assert int.from_bytes(stored[22:25], "little", signed=True) / 2 ** stored[13] == pytest.approx(
        model.means[0, 2], abs=1e-4
    )
    kept = nsss.load(path, spz_axes="rdf")
    for name in ("means", "harmonics", "quaternions"):
        np.testing.assert_allclose(getattr(kept, name), getattr(usual, name), atol=0.02)
    np.testing.assert_allclose(nsss.load(path).means, model.means * (1, -1, -1), atol=1e-4)
    with pytest.raises(NsssError, match="'rdf'"):
        nsss.load(path, spz_axes="ply")


@pytest.mark.parametrize("name", ["a.compressed.ply", "a.Compressed.PLY", "a.ply.gz", "a.obj", "a.sog"])
@pytest.mark.parametrize("format", ["nsss", "3dgs"])
def test_a_name_that_promises_another_format_is_refused(tmp_path, name, format):
    with pytest.raises(NsssError, match="is the name of"):
        plain_gaussians().save(tmp_path / name, format)
    assert not any(tmp_path.iterdir())


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "pattern",
    ["point_cloud/iteration_{}/point_cloud.ply", "export_{}.ply", "ply/point_cloud_{}.ply", "splat_{}.ply"],
)
def test_another_trainers_folder_means_its_latest_model(tmp_path, pattern):
    touch(tmp_path, "input.ply", "chkpnt30000.pth", pattern.format(7000), pattern.format(30000))
    assert find_model(tmp_path) == tmp_path / pattern.format(30000)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("poster/splatfacto/2025/nerfstudio_models/step-000029999.ckpt", "ns-export gaussian-splat"),
        ("ckpts/ckpt_6999_rank0.pt", "--save_ply"),
        ("a.psht", "Postshot"),
        ("scans/garden.spz", "such as .*garden.spz"),
    ],
)
def test_what_a_folder_holds_instead_is_named(tmp_path, name, words):
    touch(tmp_path, name)
    with pytest.raises(NsssError, match=words):
        nsss.load(tmp_path)


@pytest.mark.parametrize("name", ["model.ply", "a.spz", "a.splat"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    (tmp_path / name).write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n".ljust(128)
    )
    with pytest.raises(NsssError, match="git lfs pull"):
        nsss.load(tmp_path if name == "model.ply" else tmp_path / name)
