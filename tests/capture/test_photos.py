import struct
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import psutil
import pytest
from PIL import Image, ImageOps

from nsss.capture import load_photos, read_capture
from nsss.capture.pixels import colour
from nsss.errors import NsssError
from nsss.photo import EMPTY
from tests.capture import scenes
from tests.capture.scenes import LENS, NAMES, assert_reads, assert_refused, misfit, save, warning
from tests.poses.scenes import hdr_signal

FLOOR = scenes.painted(scenes.posed(0))
GREY = FLOOR[..., 0]
KEPT = ~np.tri(36, 48, -20, dtype=bool)


@pytest.fixture
def root(tmp_path):
    """A capture with one pose, for the photo a.*, which each test brings."""
    scenes.write_text_model(tmp_path / "sparse", ["a.png"])
    return tmp_path


def photo(root, **options):
    return read_capture(root, **options).views[0].photo()


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


def test_photos_of_mixed_sizes(tmp_path):
    scenes.write_colmap(tmp_path)
    save(tmp_path / "images/b.png", scenes.painted(scenes.posed(1, LENS.resized(96, 72))))
    save(tmp_path / "images/c.png", scenes.painted(scenes.posed(2, LENS.resized(31, 22))))
    capture = assert_reads(tmp_path)
    assert [view.camera.width for view in capture.views] == [48, 96, 31]
    assert warning(capture, "resized-photos").names == ("b.png", "c.png")


@pytest.mark.parametrize(
    ("size", "fits"), [((979, 546), 1), ((978, 546), 1), ((980, 544), 0), ((979, 549), 0)]
)
def test_a_pixel_of_rounding_is_allowed_and_no_more(root, size, fits):
    scenes.write_text_model(root / "sparse", ["a.png"], LENS.resized(1957, 1091))
    save(root / "images/a.png", Image.new("1", size))
    if fits:
        camera = read_capture(root).views[0].camera
        assert (camera.fx, camera.cy) == pytest.approx((LENS.fx * size[0] / 48, LENS.cy * size[1] / 36))
    else:
        assert_refused(root, "a.png", f"{size[0]}×{size[1]}", "1957×1091")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_orientation_is_not_applied_when_the_stored_pixels_fit(root, suffix, tag):
    save(root / f"images/a.{suffix}", FLOOR, exif=orientation(tag))
    assert_reads(root, [f"a.{suffix}"], levels=4 if suffix == "jpg" else 0)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("tag", range(5, 9))
@pytest.mark.parametrize("mask_is_upright", [True, False])
def test_exif_orientation_is_applied_when_only_that_fits(root, suffix, tag, mask_is_upright):
    def stored(upright):
        image = Image.fromarray(upright)
        image.getexif()[0x0112] = {6: 8, 8: 6}.get(tag, tag)
        return np.asarray(ImageOps.exif_transpose(image))

    save(root / f"images/a.{suffix}", stored(FLOOR), exif=orientation(tag))
    save(root / "masks/a.png", KEPT if mask_is_upright else stored(KEPT))
    capture = assert_reads(root, [f"a.{suffix}"], levels=0)
    assert warning(capture, "rotated-photos").names == (f"a.{suffix}",)
    np.testing.assert_array_equal(capture.views[0].photo().mask, KEPT)


def test_a_rotated_photo_without_a_tag_is_refused(root):
    save(root / "images/a.png", np.rot90(FLOOR))
    assert_refused(root, "a.png", "36×48", "48×36", "rotated")


def paletted(**info):
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - index for index in range(256) for _ in "rgb"])
    image.info |= info
    return image


DEEP = GREY.astype(np.uint16) * 257


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.png", GREY),
        ("a.png", paletted()),
        ("a.png", DEEP),
        ("a.pgm", DEEP),
        ("a.tif", DEEP),
        ("a.tif", DEEP.astype(">u2")),
        ("a.tif", Image.fromarray(GREY).convert("CMYK")),
        ("a.bmp", GREY),
        ("a.png", np.dstack([GREY, np.full_like(GREY, 255)])),
    ],
)
def test_every_kind_of_grey_has_the_right_brightness(root, name, image):
    save(root / "images" / name, image)
    np.testing.assert_array_equal(photo(root).over(), np.dstack([GREY] * 3))
    assert not photo(root).has_alpha


def png(width, height, bits, colour_type, rows):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_16_bit_colour(root):
    rows = [row.tobytes() for row in (FLOOR.astype(int) * 257).astype(">u2")]
    (root / "a.png").write_bytes(png(48, 36, 16, 2, rows))
    np.testing.assert_array_equal(photo(root).over(), FLOOR)


def test_alpha_is_premultiplied_and_means_empty(root):
    alpha = np.resize(np.uint8([0, 64, 255]), (36, 48))
    save(root / "images/a.png", np.dstack([FLOOR, alpha]))
    loaded, share = photo(root), alpha[..., None] / 255
    assert loaded.has_alpha and loaded.mask.all()
    np.testing.assert_array_equal(loaded.texels[..., :3], np.rint(FLOOR * share))
    np.testing.assert_array_equal(loaded.texels[..., 3], np.where(alpha == 0, EMPTY, alpha))


@pytest.mark.parametrize(("image", "key"), [(paletted(), 255 - 228), (GREY, 228), (DEEP, 228 * 257)])
def test_a_transparent_colour_is_empty(root, image, key):
    save(root / "images/a.png", image, transparency=key)
    assert (GREY == 228).any()
    np.testing.assert_array_equal(photo(root).texels[..., 3], np.where(GREY == 228, EMPTY, 255))


def test_colour_under_zero_alpha_does_not_bleed_when_shrinking(root):
    save(root / "images/a.png", np.where(KEPT[..., None], [0, 255, 0, 255], [255, 0, 0, 0]).astype(np.uint8))
    texels = photo(root, max_size=20).texels
    assert not texels[..., 0].any()
    assert (texels[..., 1] <= texels[..., 3]).all()


def test_shrinking_is_lanczos_and_moves_the_camera_with_it(root):
    large = scenes.painted(scenes.posed(0, LENS.resized(144, 108)))
    save(root / "images/a.png", large)
    view = read_capture(root, max_size=50).views[0]
    assert (view.camera.width, view.camera.height) == (50, 38)
    lanczos = Image.fromarray(large).resize((50, 38), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(view.photo().over(), lanczos)
    assert misfit(view, border=3) <= 1


WHITE = KEPT * np.uint8(255)


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("masks/left/a.jpg.png", WHITE),
        ("masks/left/a.png", KEPT),
        ("Masks/left/A.PNG", KEPT.astype(np.uint8)),
        ("masks/left/a.png", KEPT.astype(np.uint16)),
        ("masks/left/a.png", np.dstack([0 * WHITE, 0 * WHITE, WHITE // 255])),
        ("masks/left/a.png", np.dstack([0 * WHITE + 255] * 3 + [WHITE])),
        ("masks/left/a.jpg", WHITE),
        ("masks_2/left/a.png", WHITE.repeat(2, axis=0).repeat(2, axis=1)),
    ],
)
def test_masks_for_some_photos(tmp_path, name, mask):
    scenes.write_colmap(tmp_path, ["left/a.jpg", "right/a.jpg"])
    save(tmp_path / name, mask)
    capture = read_capture(tmp_path)
    masked, whole = load_photos(capture.views)
    np.testing.assert_array_equal(masked.mask, KEPT)
    assert whole.mask.all()
    assert capture.warnings == []


def test_masks_beside_a_transforms_file(tmp_path):
    scenes.write_photos(tmp_path, ["images/a.png"])
    scenes.write_json(tmp_path / "transforms.json", ["images/a.png"], **scenes.lens_keys())
    save(tmp_path / "masks/a.png.png", KEPT)
    np.testing.assert_array_equal(photo(tmp_path).mask, KEPT)


@pytest.mark.parametrize("max_size", [None, 47, 24, 11])
def test_masked_pixels_leave_no_trace(root, max_size):
    kept = KEPT.copy()
    kept[2, 45] = False
    save(root / "masks/a.png", kept)
    loaded = []
    for hidden in (0, 255):
        save(root / "images/a.png", np.where(kept[..., None], FLOOR, hidden))
        loaded.append(photo(root, max_size=max_size))
    assert loaded[0].mask.any()
    np.testing.assert_array_equal(loaded[0].texels, loaded[1].texels)


def test_masks_that_fit_nothing(root):
    save(root / "images/a.png", FLOOR)
    save(root / "masks/b.png", KEPT)
    assert warning(read_capture(root), "unused-masks").names == ("masks/b.png",)
    save(root / "masks/a.png", KEPT[:20])
    assert_refused(root, "masks", "48×20", "48×36")


def test_a_mask_may_hide_a_whole_photo(root):
    save(root / "images/a.png", FLOOR)
    save(root / "masks/a.png", 0 * WHITE)
    assert photo(root).counted_pixels == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("share", [0, 0.02, 0.8])
@pytest.mark.filterwarnings("ignore:Truncated File Read")
def test_a_photo_cut_short_is_refused(root, suffix, share):
    path = root / f"images/a.{suffix}"
    save(path, FLOOR)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert_refused(root, path.name, "delete it")


@pytest.mark.skipif(".avif" not in Image.registered_extensions(), reason="this Pillow has no AVIF")
def test_an_avif_photo_with_damaged_pixels_is_refused(root):
    save(root / "a.avif", FLOOR)
    header, marker, pixels = (root / "a.avif").read_bytes().partition(b"mdat")
    (root / "a.avif").write_bytes(header + marker + b"\xff" * len(pixels))
    assert_refused(root, "a.avif", "delete it")


def test_floating_point_photos_are_refused(root):
    save(root / "images/a.tif", GREY / np.float32(255))
    assert_refused(root, "a.tif", "8 or 16 bits")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(40_000, 30), (20_000, 15_000), (400_000, 300_000)])
def test_huge_photos_are_refused_by_their_header(root, size):
    (root / "a.png").write_bytes(png(*size, 8, 2, []))
    assert_refused(root, "a.png", "256,000,000 pixels", "Shrink it")


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_taken(root):
    (root / "a.png").write_bytes(png(16_320, 12_240, 8, 2, []))
    assert read_capture(root).views[0].camera.width == 16_320


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_pillows_limit_neither_applies_nor_changes(root, monkeypatch, name):
    save(root / name, FLOOR)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert photo(root).mask.shape == (36, 48)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_importing_leaves_pillows_limit_alone():
    assert Image.MAX_IMAGE_PIXELS == 1024**3 // 12


def test_a_photo_that_changes_after_reading_is_refused(root):
    save(root / "images/a.png", FLOOR)
    views = read_capture(root).views
    save(root / "images/a.png", FLOOR[:9])
    with pytest.raises(NsssError, match=r"a\.png: was 48×36 .* now 48×9"):
        load_photos(views)


def test_loading_keeps_the_order_and_closes_every_file(tmp_path):
    scenes.write_colmap(tmp_path)
    views = read_capture(tmp_path).views * 20
    photos = load_photos(views)
    for view, loaded in zip(views, photos, strict=True):
        np.testing.assert_array_equal(loaded.over(), scenes.painted(view.camera))
    assert not [file for file in psutil.Process().open_files() if file.path.endswith(tuple(NAMES))]
    assert load_photos([]) == []


def test_a_crop_keeps_its_principal_point(root):
    crop = replace(LENS, width=20, height=16, cx=LENS.cx - 25, cy=LENS.cy - 3)
    scenes.write_text_model(root / "sparse", ["a.png"], crop)
    save(root / "images/a.png", FLOOR[3:19, 25:45])
    assert_reads(root, ["a.png"], levels=0)


@pytest.mark.parametrize("transfer", [colour.PQ, colour.HLG])
def test_hdr_avif_is_tone_mapped(root, transfer):
    path, srgb = root / "a.avif", np.array([137, 137, 137])
    save(path, np.full((36, 48, 3), np.rint(255 * hdr_signal(srgb, transfer)), np.uint8), quality=100)
    before, tag, after = path.read_bytes().partition(b"colrnclx")
    path.write_bytes(before + tag + bytes([0, colour.BT2020, 0, transfer]) + after[4:])
    assert read_capture(root).views[0].photo().over()[9, 9].tolist() == pytest.approx(srgb, abs=2)


def test_reading_a_photo_registers_no_opener_with_pillow(root):
    save(root / "a.png", FLOOR)
    code = (
        "import sys, nsss, PIL.Image; nsss.read_capture(sys.argv[1]).views[0].photo();"
        "assert 'HEIF' not in PIL.Image.OPEN"
    )
    subprocess.run([sys.executable, "-c", code, root], check=True)
