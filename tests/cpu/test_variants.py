"""Kernels that different processes compiled for different variants stay apart when one process loads both."""

from numba.core.itanium_mangler import mangle

from nsss.autodiff.channels import Channels
from nsss.autodiff.variant import Variant
from nsss.families import family_named
from nsss.primitives.formula import StaticType


def test_each_variant_s_functions_have_symbols_of_their_own():
    variants = [
        Variant(),
        Variant(family_named("gaussian")),
        Variant(channels=Channels.of(["depth"])),
        Variant(channels=Channels.of(["rgb", "depth"])),
        Variant(view_gradients=True),
    ]
    assert len({mangle("rasterise", [StaticType(variant)]) for variant in variants}) == len(variants)
