"""What each format can show."""

from dataclasses import replace

from nsss.files.layouts import Format, opened_settings
from nsss.model import Mixture
from nsss.parameters import RenderSettings

SIGNED_FORMATS = ("nsss", "sss")  # they hold tails and scoops


def rules_of(format: Format, model: Mixture) -> RenderSettings:
    """How the format's viewers draw. The near plane and the background are their users' to choose."""
    if format == "nsss":
        return model.settings
    own = model.settings
    rules = replace(opened_settings(own, format), near=own.near, background=own.background)
    # Many viewers ignore a file's antialiased flag, so a model that must be converted anyway does without it.
    return rules if rules == own and not has_scoops(model) else replace(rules, compensate=False)


def has_scoops(model: Mixture) -> bool:
    return bool((model.raw_opacities < 0).any())


def can_hold(format: Format, model: Mixture) -> bool:
    """Whether the components can be written as they are."""
    if format in SIGNED_FORMATS:
        return format == "nsss" or model.settings.kernel in ("student", "gaussian")
    return model.settings == rules_of(format, model) and not has_scoops(model)


def with_degree(model: Mixture, sh_degree: int) -> Mixture:
    return replace(model, harmonics=model.harmonics[:, : (sh_degree + 1) ** 2])
