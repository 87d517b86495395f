"""3D Student Splatting and Scooping. Names load on first use, so that importing nsss costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_HOMES = {
    "Camera": "camera",
    "Capture": "capture",
    "Config": "config",
    "Family": "families",
    "Mixture": "model",
    "NsssError": "errors",
    "Parameters": "parameters",
    "RenderSettings": "parameters",
    "Renderer": "rendering",
    "Trainer": "train.trainer",
    "View": "capture",
    "export_model": "export.exporting",
    "find_poses": "poses",
    "fit": "runs.fit",
    "gradcheck": "autodiff",
    "load": "model",
    "photo_loss": "train.loss",
    "read_capture": "capture",
    "render": "rendering",
    "render_vjp": "rendering",
    "score": "evaluate.scores",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from nsss.autodiff import gradcheck as gradcheck
    from nsss.camera import Camera as Camera
    from nsss.capture import Capture as Capture
    from nsss.capture import View as View
    from nsss.capture import read_capture as read_capture
    from nsss.config import Config as Config
    from nsss.errors import NsssError as NsssError
    from nsss.evaluate.scores import score as score
    from nsss.export.exporting import export_model as export_model
    from nsss.families import Family as Family
    from nsss.model import Mixture as Mixture
    from nsss.model import load as load
    from nsss.parameters import Parameters as Parameters
    from nsss.parameters import RenderSettings as RenderSettings
    from nsss.poses import find_poses as find_poses
    from nsss.rendering import Renderer as Renderer
    from nsss.rendering import render as render
    from nsss.rendering import render_vjp as render_vjp
    from nsss.runs.fit import fit as fit
    from nsss.train.loss import photo_loss as photo_loss
    from nsss.train.trainer import Trainer as Trainer
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nsss' has no attribute {name!r}")
        return getattr(importlib.import_module(f"nsss.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
