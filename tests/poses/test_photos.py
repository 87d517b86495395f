import io
import logging
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps

from nsss.capture.pixels import colour
from nsss.errors import NsssError
from nsss.poses.jpeg import without_metadata
from nsss.poses.photos import copy_photos, new_names
from nsss.poses.source import find_source, is_bare
from tests.poses.scenes import hdr_signal, texture

Tag = ExifTags.Base
PICTURE = texture(0, (96, 64))
SECRET = "Rue Cachee 12"


def tags(orientation=1, model="phone", **lens):
    exif = Image.Exif()
    exif[Tag.Orientation], exif[Tag.Model] = orientation, model
    exif.get_ifd(ExifTags.IFD.Exif).update({Tag[name]: value for name, value in lens.items()})
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = SECRET
    return exif.tobytes()


def save(path, pixels=PICTURE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    (pillow_heif.from_pillow(image) if path.suffix == ".heic" else image).save(path, **options)
    return path


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")
    return folder


def copied(tmp_path):
    stills, unreadable = copy_photos(find_source(tmp_path / "in"), tmp_path / "out", lambda *_: None)
    return {still.name: still for still in stills}, unreadable


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image).astype(int)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
def test_photos_come_out_upright_and_without_their_tags(tmp_path, suffix):
    faithful = {
        "jpg": {"quality": 100, "subsampling": 0},
        "webp": {"lossless": True},
        "heic": {"quality": 100, "chroma": 444},
    }
    for orientation in range(1, 9):
        path = save(
            tmp_path / f"in/{orientation}.{suffix}", exif=tags(orientation), **faithful.get(suffix, {})
        )
        assert SECRET.encode() in path.read_bytes()
    stills, _ = copied(tmp_path)
    assert len(stills) == 8
    for orientation, still in enumerate(stills.values(), 1):
        stored = Image.fromarray(PICTURE)
        stored.getexif()[Tag.Orientation] = orientation
        upright, copy = ImageOps.exif_transpose(stored), tmp_path / "out/images" / still.name
        assert (still.width, still.height) == upright.size
        assert abs(pixels_of(copy) - np.asarray(upright)).mean() < 4  # any other turn is off by 50
        assert SECRET.encode() not in copy.read_bytes() and b"phone" not in copy.read_bytes()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_keeps_its_very_pixels_and_profile_but_nothing_appended(tmp_path, options):
    secrets = {"exif": tags(), "xmp": SECRET.encode(), "comment": SECRET}
    path = save(tmp_path / "a.jpg", icc_profile=b"a profile", **secrets, **options)
    stripped = without_metadata(path.read_bytes() + b"a clip, " + path.read_bytes())
    assert stripped == save(tmp_path / "b.jpg", icc_profile=b"a profile", **options).read_bytes()
    assert np.array_equal(pixels_of(io.BytesIO(stripped)), pixels_of(path))


def test_focal_lengths_come_from_the_tags_and_tell_cameras_apart(tmp_path):
    on_sensor = {"FocalLength": 50.0, "FocalPlaneXResolution": 6000 / 36 * 25.4, "ExifImageWidth": 6000}
    lenses = {
        "a": tags(FocalLengthIn35mmFilm=26),
        "b": tags(FocalLengthIn35mmFilm=26),
        "turned": tags(6, FocalLengthIn35mmFilm=26),
        "zoomed": tags(FocalLengthIn35mmFilm=52),
        "other": tags(model="drone", FocalLengthIn35mmFilm=26),
        "shrunk": tags(**on_sensor),
        "absurd": tags(FocalLengthIn35mmFilm=65535),
        "unknown": tags(FocalLengthIn35mmFilm=0),
    }
    for name, exif in lenses.items():
        save(tmp_path / f"in/{name}.jpg", exif=exif)
    stills = {name.removesuffix(".jpg"): still for name, still in copied(tmp_path)[0].items()}
    wide = 96 * 26 / 36
    expected = {"a": wide, "turned": wide, "zoomed": 2 * wide, "shrunk": 96 * 50 / 36}
    assert {name: stills[name].focal for name in expected} == pytest.approx(expected, rel=1e-4)
    assert stills["absurd"].focal is stills["unknown"].focal is None
    assert [name for name in lenses if stills[name].camera == stills["a"].camera] == ["a", "b", "turned"]


def test_alpha_16_bits_and_masks_are_kept(tmp_path):
    see_through = np.dstack([PICTURE, np.where(np.arange(96) < 48, 255, 0) * np.ones((64, 1))]).astype(
        np.uint8
    )
    save(tmp_path / "in/images/cutout.png", see_through)
    save(tmp_path / "in/images/deep.png", PICTURE[..., 0].astype(np.uint16) * 257)
    save(tmp_path / "in/images/turned.jpg", exif=tags(6))
    save(tmp_path / "in/masks/turned.png", see_through[..., 3])
    stills, _ = copied(tmp_path)
    assert np.array_equal(
        pixels_of(tmp_path / "out/images/cutout.png"), see_through * (see_through[..., 3:] > 0)
    )
    assert np.array_equal(pixels_of(tmp_path / "out/images/deep.png")[..., 1], PICTURE[..., 0])
    mask = pixels_of(tmp_path / "out/masks" / stills["turned.jpg"].mask)
    assert mask.shape == (96, 64) and mask[:48].all() and not mask[48:].any()


def test_unreadable_photos_are_skipped_and_named(tmp_path, caplog):
    whole = save(tmp_path / "in/whole.jpg").read_bytes()
    (tmp_path / "in/cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "in/empty.png").touch()
    (tmp_path / "in/huge.ppm").write_bytes(b"P6 60000 60000 255 ")
    save(tmp_path / "in/icon.png", PICTURE[:8, :8])
    with caplog.at_level(logging.WARNING):
        stills, unreadable = copied(tmp_path)
    assert list(stills) == ["whole.jpg"] and unreadable == ["cut.jpg", "empty.png", "huge.ppm", "icon.png"]
    assert all(name in caplog.text for name in unreadable)


def test_new_names_are_plain_and_distinct():
    names = ["é (1).JPG", "a.png", "a.tif", "A.webp", "b.HEIC", "x/b.jpg", "new\nline\udcff.jpg"]
    expected = ["é (1).JPG", "a.png", "a_.png", "A__.png", "b.jpg", "x/b.jpg", "new_line_.jpg"]
    assert new_names(names) == expected


def test_strays_and_twins_are_passed_over_and_numbers_sort_as_numbers(tmp_path):
    strays = [
        "._9.jpg",
        ".thumbs/1.jpg",
        "__MACOSX/9.jpg",
        "notes.txt",
        "9.MOV",
        "9.HEIC",
        "9.dng",
        "masks/9.png",
    ]
    source = find_source(
        touch(tmp_path, "10.jpg", "9.jpg", "11.heic", "11.mov", "b/1.png", "walk.mp4", *strays)
    )
    assert list(map(source.name_of, source.photos)) == ["9.jpg", "10.jpg", "11.heic", "b/1.png"]
    assert source.videos == [] and source.warnings == ["videos beside photos are not used; skipped walk.mp4"]


@pytest.mark.parametrize(
    "name",
    [
        "sparse/0/points3D.bin",
        "cameras.txt",
        "transforms.json",
        "transforms_test.json",
        "a/b/sparse/images.bin",
    ],
)
def test_photos_with_any_sign_of_camera_files_are_not_bare(tmp_path, name):
    assert is_bare(touch(tmp_path, "images/a.jpg", "notes.json"))
    assert not is_bare(touch(tmp_path, name))


@pytest.mark.parametrize("link", ["colmap", "colmap/sparse"])
def test_a_model_behind_a_link_counts_too(tmp_path, link):
    touch(tmp_path, "scan/images/a.jpg", "elsewhere/colmap/sparse/0/cameras.bin")
    (tmp_path / "scan" / link).parent.mkdir(exist_ok=True)
    (tmp_path / "scan" / link).symlink_to(tmp_path / "elsewhere" / link)
    assert not is_bare(tmp_path / "scan")


@pytest.mark.parametrize(("name", "extra"), [("a.heic", "heic"), ("a.mov", "video"), ("a.mpeg", "video")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, extra):
    monkeypatch.setattr("nsss.extras.find_spec", lambda _: None)
    with pytest.raises(NsssError, match=rf"Reading {name} needs the {extra} extra"):
        find_source(touch(tmp_path, name, "b.jpg", "c.jpg"))


def heif_colour(tmp_path, signal, **nclx):
    """What a flat HEIF photo becomes."""
    mode = {1: "I", 3: "RGB", 4: "RGBA"}[len(signal)] + ";16" if signal.dtype == np.uint16 else "RGB"
    heif = pillow_heif.from_bytes(mode, (70, 64), np.tile(signal, (64, 70, 1)).tobytes())
    save(tmp_path / "in/b.jpg"), save(tmp_path / "in/c.jpg")
    heif.save(tmp_path / "in/a.hif", quality=100, chroma=444, save_nclx_profile=True, **nclx)
    copied(tmp_path)
    return pixels_of(tmp_path / "out/images/a.jpg")[32, 69]


@pytest.mark.parametrize("transfer", [colour.PQ, colour.HLG])
def test_hdr_heif_gives_ordinary_colour(tmp_path, transfer):
    srgb = np.array([170, 110, 60])
    signal = np.rint(65535 * hdr_signal(srgb, transfer)).astype(np.uint16)
    nclx = {"transfer_characteristics": transfer, "color_primaries": 9, "matrix_coefficients": 9}
    assert heif_colour(tmp_path, signal, **nclx) == pytest.approx(srgb, abs=3)


@pytest.mark.parametrize(
    ("signal", "primaries", "srgb"),
    [
        (np.uint8([117, 251, 76]), colour.DISPLAY_P3, [0, 255, 0]),
        (np.uint8([255, 255, 255]), colour.BT2020, [255, 255, 255]),
        (np.uint16([170, 110, 60]) * 257, colour.BT709, [170, 110, 60]),
        (np.uint16([170, 110, 60, 255]) * 257, colour.BT709, [170, 110, 60]),
        (np.uint16([110]) * 257, colour.BT709, [110, 110, 110]),
    ],
)
def test_other_heif_follows_its_primaries(tmp_path, signal, primaries, srgb):
    found = heif_colour(tmp_path, signal, transfer_characteristics=13, color_primaries=primaries)
    assert found == pytest.approx(srgb, abs=4)


def test_a_heic_that_is_cut_short_is_skipped_and_one_that_is_a_jpeg_is_read(tmp_path):
    whole = save(tmp_path / "in/whole.heic").read_bytes()
    (tmp_path / "in/cut.heic").write_bytes(whole[: len(whole) // 2])
    save(tmp_path / "in/renamed.jpg").rename(tmp_path / "in/renamed.heic")
    stills, unreadable = copied(tmp_path)
    assert list(stills) == ["renamed.jpg", "whole.jpg"] and unreadable == ["cut.heic"]


def test_pillow_is_left_without_a_heif_reader(tmp_path):
    for name in "abc":
        save(tmp_path / f"in/{name}.heic")
    script = (
        "import pathlib, numpy, PIL.Image; from nsss.files.jpeg_png import encoded;"
        "from nsss.poses import photos, source;"
        "assert photos.copy_photos(source.find_source('in'), pathlib.Path('out'), lambda *_: None)[0];"
        "[encoded(numpy.zeros((8, 8, 3), 'u1'), kind) for kind in ('JPEG', 'PNG')];"
        "assert 'HEIF' not in PIL.Image.OPEN"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_of_polycams_export_only_the_photos_count_and_its_poses_are_named(tmp_path):
    kinds = ["images/{}.jpg", "corrected_images/{}.jpg", "depth/{}.png", "confidence/{}.png"]
    touch(tmp_path, "thumbnail.jpg", *(f"keyframes/{kind.format(n)}" for kind in kinds for n in range(3)))
    touch(tmp_path, "keyframes/cameras/0.json")
    (tmp_path / "keyframes/cameras/0.json").write_text('{"t_00": 1}')
    source = find_source(tmp_path)
    assert source.photos == [tmp_path / f"keyframes/images/{n}.jpg" for n in range(3)]
    assert "the Polycam poses in" in source.warnings[-1] and not is_bare(tmp_path)


@pytest.mark.parametrize("mask", ["{}.jpg.mask.png", "{}_mask.png", "dynamic_mask_{}.png", "mask/{}.png"])
def test_masks_and_depth_maps_are_no_photos(tmp_path, mask):
    touch(tmp_path, *(kind.format(n) for kind in ("{}.jpg", mask, "depth/{}.png") for n in "abc"))
    source = find_source(tmp_path)
    assert source.masks == {tmp_path / f"{n}.jpg": tmp_path / mask.format(n) for n in "abc"}
    assert source.photos == list(source.masks)
