"""Small vectors and matrices of any number type. They are tuples, so kernels keep them in registers."""

# mypy: disable-error-code="override"
# Here + and * are arithmetic, where a plain tuple would concatenate and repeat.

from typing import Any, NamedTuple

from nsss.primitives.traced import Real


class Vec2(NamedTuple):
    x: Real
    y: Real


class Vec3(NamedTuple):
    x: Real
    y: Real
    z: Real

    def __add__(self, other: "Vec3") -> "Vec3":
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vec3") -> "Vec3":
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Any) -> "Vec3":
        """Scale by a number, or element by element by another vector."""
        x, y, z = factor if isinstance(factor, Vec3) else (factor,) * 3
        return Vec3(self.x * x, self.y * y, self.z * z)

    def dot(self, other: "Vec3") -> Real:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vec3") -> "Vec3":
        (x, y, z), (u, v, w) = self, other
        return Vec3(y * w - z * v, z * u - x * w, x * v - y * u)


class Mat3(NamedTuple):
    """Three rows."""

    x: Vec3
    y: Vec3
    z: Vec3

    @property
    def T(self) -> "Mat3":
        return Mat3(*map(Vec3, *self))

    def __matmul__(self, other: Any) -> Any:
        """The product with a `Vec3` or another `Mat3`."""
        if isinstance(other, Mat3):
            return Mat3(*(other.T @ row for row in self))
        return Vec3(*(row.dot(other) for row in self))
