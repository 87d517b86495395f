"""The many ways in which a transforms.json describes a lens."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nsss.capture.lens import OPENCV_K4, PANORAMA_CURE, Lens, Size
from nsss.capture.wording import excerpt, refusal

Json = dict[str, Any]

PERSPECTIVE_MODELS = {"SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"}
FISHEYE_MODELS = {"OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"}


class LensKeys:
    """One frame's intrinsics. Its own keys override those at the top of the file."""

    def __init__(self, place: str, frame: Json, document: Json) -> None:
        self.place, self.levels = place, (frame, document)

    def first(self, *keys: str) -> tuple[str, Any]:
        """The first of several ways to say one thing that is used, and its value."""
        found = ((key, level[key]) for level in self.levels for key in keys if level.get(key) is not None)
        return next(found, (keys[0], None))

    def number(self, *keys: str, default: float = 0.0) -> float:
        key, value = self.first(*keys)
        return default if value is None else self.finite(key, value)

    def finite(self, key: str, value: Any) -> float:
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return float(value)
        except (ValueError, TypeError, OverflowError):
            pass
        raise refusal(
            self.place, f'expected a finite number under "{key}", found {excerpt(value)}. Correct it.'
        )

    def lens_or_maker(self) -> Lens | Callable[[Size], Lens]:
        stated = self.number("w", "width") and self.number("h", "height")
        return self.lens((0, 0)) if stated else self.lens

    def lens(self, photo_size: Size) -> Lens:
        width, height = self.number("w", "width"), self.number("h", "height")
        if not (width and height):
            scale = width / photo_size[0] or height / photo_size[1] or 1
            width, height = photo_size[0] * scale, photo_size[1] * scale
        for key in ("fl_x", "fl_y", "cx", "cy"):
            # JavaScript writes NaN as null, and a default in its place would be a silent guess.
            if self.first(key)[1] is None and any(key in level for level in self.levels):
                raise refusal(
                    self.place, f'expected a number under "{key}", found null. Give one, or remove the key.'
                )
        fx, fy = self.focal("x", width), self.focal("y", height)
        if fx is None and fy is None:
            raise refusal(
                self.place, 'expected a focal length, found neither "fl_x" nor "camera_angle_x". Add one.'
            )
        focals = [focal for focal in (fx, fy) if focal is not None]
        centre = self.number("cx", default=width / 2), self.number("cy", default=height / 2)
        model, distortion = self.distortion()
        size = round(width), round(height)
        lens = Lens(model, *size, focals[0], focals[-1], *centre, distortion).checked(self.place)
        # Dividing a size by 4 or 8 leaves a fraction, which belongs to the scale.
        x, y = size[0] / width, size[1] / height
        return replace(lens, fx=lens.fx * x, fy=lens.fy * y, cx=lens.cx * x, cy=lens.cy * y)

    def focal(self, axis: str, side: float) -> float | None:
        key, value = self.first(f"fl_{axis}", f"camera_angle_{axis}", f"{axis}_fov")
        if value is None:
            return None
        number = self.finite(key, value)
        if key.startswith("fl_"):
            return number
        unit, half_turn = ("degrees", 180.0) if key.endswith("_fov") else ("radians", math.pi)
        if not 1e-9 < number < half_turn:
            raise refusal(
                self.place,
                f'expected "{key}" between 0 and {half_turn:.4g} {unit}, found {number:g}. Convert it.',
            )
        return side / 2 / math.tan(number / half_turn * math.pi / 2)

    def distortion(self) -> tuple[str, tuple[float, ...]]:
        """The COLMAP model that bends rays as these keys say, and its coefficients."""
        k1, k2, k3, k4, p1, p2 = self.coefficients()
        k5, k6 = self.number("k5"), self.number("k6")
        model = self.model()
        if model in FISHEYE_MODELS:
            if p1 or p2:
                return "THIN_PRISM_FISHEYE", (k1, k2, p1, p2, k3, k4, 0.0, 0.0)
            return "OPENCV_FISHEYE", (k1, k2, k3, k4)
        if k4 and not (k5 or k6 or model == "FULL_OPENCV"):
            return OPENCV_K4, (k1, k2, k3, k4, p1, p2)
        if k3 or k4 or k5 or k6:
            return "FULL_OPENCV", (k1, k2, p1, p2, k3, k4, k5, k6)
        return ("OPENCV", (k1, k2, p1, p2)) if k1 or k2 or p1 or p2 else ("PINHOLE", ())

    def coefficients(self) -> list[float]:
        names = ["k1", "k2", "k3", "k4", "p1", "p2"]
        key, packed = self.first("distortion_params", *names)
        if key != "distortion_params" or packed is None:
            return [self.number(name) for name in names]
        if not isinstance(packed, list) or len(packed) != len(names):
            raise refusal(
                self.place, f'expected {" ".join(names)} under "{key}", found {excerpt(packed)}. Correct it.'
            )
        return [self.finite(key, value) for value in packed]

    def model(self) -> str:
        key, value = self.first("camera_model", "is_fisheye")
        model = str(value).strip().upper() if key == "camera_model" and value else "OPENCV"
        _, is_fisheye = self.first("is_fisheye")
        if is_fisheye not in (None, True, False):
            raise refusal(
                self.place,
                f'expected true or false under "is_fisheye", found {excerpt(is_fisheye)}. Correct it.',
            )
        if "EQUIRECTANGULAR" in model or self.first("latlong", "equirectangular")[1]:
            raise refusal(self.place, f"nsss cannot train on EQUIRECTANGULAR photos. {PANORAMA_CURE}")
        if self.first("ftheta_p0")[1] is not None:
            model = "F-THETA"
        if self.first("orthographic")[1]:
            model = "ORTHOGRAPHIC"
        if model not in PERSPECTIVE_MODELS | FISHEYE_MODELS:
            known = ", ".join(sorted(PERSPECTIVE_MODELS | FISHEYE_MODELS))
            raise refusal(
                self.place,
                f"unknown camera model {excerpt(model)}. Undistort the photos, or use one of {known}.",
            )
        return "OPENCV_FISHEYE" if is_fisheye else model
