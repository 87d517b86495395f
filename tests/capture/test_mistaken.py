import pytest

from nsss.poses.source import is_bare
from tests.capture import scenes
from tests.capture.scenes import assert_refused

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 9\n"
ANNEXED = "../.git/annex/objects/Xk/3q/SHA256E-s9--0f/SHA256E-s9--0f"


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        ("point_cloud/iteration_9/point_cloud.ply test/renders/0.png", "", "run folder of 3DGS"),
        ("config.yml nerfstudio_models/step-1.ckpt", "", "run folder of nerfstudio"),
        ("splatfacto/2025/config.yml splatfacto/2025/nerfstudio_models/step-1.ckpt", "", "Export a .ply"),
        ("ckpts/0.pt stats/0.json renders/0.png", "", "run folder of gsplat"),
        ("config.toml checkpoint.npz capture/sparse/0/cameras.bin", "", "--resume"),
        ("export_30000.ply", "", "--init"),
        ("splat.ply", "splat.ply", "--init"),
        ("scene.psht", "scene.psht", "Export a .ply"),
        ("scan.tar.gz", "scan.tar.gz", "Unpack"),
        ("scan.ZIP README.md", "", "Unpack"),
        ("database.db project.ini", "", "colmap mapper"),
        ("database.db sparse/.keep images/a.png", "", "colmap mapper"),
        ("scan.psx images/a.png", "", "Metashape"),
        ("scan.psx images/a.png", "images", "Metashape"),
    ],
)
def test_what_is_no_capture_is_named(tmp_path, files, given, words):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert not is_bare(tmp_path / given)
    assert_refused(tmp_path / given, words)


def test_photos_stay_bare_beside_an_archive_a_model_and_a_database(tmp_path):
    scenes.write_photos(tmp_path)
    for name in ("photos.zip", "splat.ply", "database.db"):
        (tmp_path / name).touch()
    assert is_bare(tmp_path)


@pytest.mark.parametrize("cure", ["git lfs pull", "git annex get"])
@pytest.mark.parametrize(
    "name",
    [
        *("images/b.png", "masks/a.png", "sparse/0/images.bin", "sparse/0/points3D.bin"),
        *("json/transforms.json", "json/points.ply", "bare/a.png"),
    ],
)
def test_pointers_are_named(tmp_path, name, cure):
    scenes.write_colmap(tmp_path, write_model=scenes.write_binary_model)
    scenes.write_photos(tmp_path / "json")
    scenes.write_json(tmp_path / "json/transforms.json", **scenes.lens_keys(), ply_file_path="points.ply")
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    if "lfs" in cure:
        path.write_text(LFS)
    else:
        path.symlink_to(ANNEXED)
    given = path.parent if name.startswith(("json", "bare")) else tmp_path
    assert not is_bare(given)
    assert_refused(given, path.name, cure)
