"""Captures: posed photos and sparse points, from a COLMAP model or a transforms.json."""

from nsss.capture.capture import Capture
from nsss.capture.reading import read_capture
from nsss.capture.view import View, load_photos
from nsss.capture.wording import CaptureWarning, printable

__all__ = ["Capture", "CaptureWarning", "View", "load_photos", "printable", "read_capture"]
