"""The components that a run begins with."""

from nsss.start.components import from_capture, from_model

__all__ = ["from_capture", "from_model"]
