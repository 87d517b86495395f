"""The many ways in which a transforms.json describes a lens."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nsss.capture.formats.lens_names import FISHEYE_MODELS, PERSPECTIVE_MODELS, named_models
from nsss.capture.lens import OPENCV_K4, PANORAMA_CURE, Lens, Size
from nsss.capture.wording import excerpt, refusal

Json = dict[str, Any]

NESTED = "camera", "intrinsics", "lens"  # objects that some programs keep a lens's keys in
# Coefficients whose order or meaning differs from one program to the next.
UNREAD_COEFFICIENTS = [
    *("distortion", "distortion_coefficients", "distortion_coeffs", "distortionCoefficients", "dist_coeffs"),
    *("xi", "s1", "s2", "s3", "s4"),
]


class LensKeys:
    """One frame's intrinsics. Its own keys override those at the top of the file."""

    def __init__(self, place: str, frame: Json, document: Json) -> None:
        self.place, self.levels = place, (_flattened(frame), _flattened(document))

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
        k5, k6, sx1, sy1 = map(self.number, ("k5", "k6", "sx1", "sy1"))
        model = self.model()
        key, unread = self.first(*UNREAD_COEFFICIENTS)
        numbers = unread if isinstance(unread, list) else [unread]
        if not any((k1, k2, k3, k4, p1, p2)) and any(each and not isinstance(each, str) for each in numbers):
            raise refusal(
                self.place,
                f'nsss does not read a distortion under "{key}". Give "camera_model", "k1" to "k4", '
                '"p1" and "p2", or undistort the photos and remove the key.',
            )
        if model == "OPENCV_FISHEYE":
            if p1 or p2 or sx1 or sy1:
                return "THIN_PRISM_FISHEYE", (k1, k2, p1, p2, k3, k4, sx1, sy1)
            return "OPENCV_FISHEYE", (k1, k2, k3, k4)
        if k4 and model != "FULL_OPENCV" and self.first("k5", "k6")[1] is None:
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
        """Of several names the more unusual counts: Kalibr calls a fisheye "pinhole" and "equidistant"."""
        _, is_fisheye = self.first("is_fisheye")
        if is_fisheye not in (None, True, False):
            raise refusal(
                self.place,
                f'expected true or false under "is_fisheye", found {excerpt(is_fisheye)}. Correct it.',
            )
        frame, document = self.levels
        named = dict(named_models(frame)) or dict(named_models(document))
        if frame.get("is_fisheye") is False and not any(named_models(frame)):
            named = {key: model for key, model in named.items() if model not in FISHEYE_MODELS}
        for key, model in named.items():
            if "EQUIRECTANGULAR" in model:
                raise refusal(
                    self.place, f'nsss cannot train on EQUIRECTANGULAR photos ("{key}"). {PANORAMA_CURE}'
                )
            if model not in PERSPECTIVE_MODELS | FISHEYE_MODELS:
                known = ", ".join(sorted(PERSPECTIVE_MODELS | FISHEYE_MODELS))
                raise refusal(
                    self.place,
                    f'unknown camera model {excerpt(model)} under "{key}". '
                    f"Undistort the photos, or use one of {known}.",
                )
        if is_fisheye or FISHEYE_MODELS & {*named.values()}:
            return "OPENCV_FISHEYE"
        return "FULL_OPENCV" if "FULL_OPENCV" in named.values() else "OPENCV"


def _flattened(keys: Json) -> Json:
    inner = [keys[name] for name in NESTED if isinstance(keys.get(name), dict)]
    return {key: value for level in [*inner, keys] for key, value in level.items()} if inner else keys
