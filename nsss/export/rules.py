"""What each format can show."""

from dataclasses import replace

from nsss.files.layouts import ASSUMED_SETTINGS, Format
from nsss.model import Mixture
from nsss.parameters import RenderSettings

SIGNED_FORMATS = ("nsss", "sss")  # they hold tails and scoops


def rules_of(format: Format, model: Mixture) -> RenderSettings:
    """How the format's viewers draw. The near plane and the background are their users' to choose."""
    if format == "nsss":
        return model.settings
    return replace(ASSUMED_SETTINGS[format], near=model.settings.near, background=model.settings.background)


def can_hold(format: Format, model: Mixture) -> bool:
    """Whether the components can be written as they are."""
    if format in SIGNED_FORMATS:
        return True
    return model.settings == rules_of(format, model) and not (model.raw_opacities < 0).any()


def with_degree(model: Mixture, sh_degree: int) -> Mixture:
    return replace(model, harmonics=model.harmonics[:, : (sh_degree + 1) ** 2])
