"""3D Student Splatting and Scooping. Names load on first use, so that importing nsss costs nothing."""

__version__ = "0.1.0"
