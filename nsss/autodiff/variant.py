"""What a run never changes. Each kernel is compiled for it, so a run pays only for what it uses."""

from dataclasses import dataclass, field
from functools import cached_property

from nsss.autodiff.channels import Channels
from nsss.families import Family, family_named
from nsss.primitives import Static


@dataclass(frozen=True)
class Variant(Static):
    family: Family = family_named("student")  # noqa: RUF009 (there is only one of each)
    channels: Channels = Channels()  # noqa: RUF009 (it is frozen)
    view_gradients: bool = False  # of a photo's pose and gains
    sharded: bool = False  # a step has a view for each of several ranks
    lean_colour: bool = False  # nsss's rule for the harmonics: see `update_colour` and `shade_backward`
    code: str = field(init=False)  # the family's digest

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", self.family.digest())

    @cached_property
    def projection(self) -> "Variant":
        """Just what that stage depends on, so that more variants share its kernel. Likewise below."""
        return Variant(self.family)

    @cached_property
    def rasterisation(self) -> "Variant":
        return Variant(self.family, self.channels)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Variant, (self.family, self.channels, self.view_gradients, self.sharded, self.lean_colour)

    def __str__(self) -> str:
        switches = [name for name in ("view_gradients", "sharded", "lean_colour") if getattr(self, name)]
        return "_".join([self.family.name + self.code, *self.channels.names, *switches])
