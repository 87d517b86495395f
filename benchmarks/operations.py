"""Count the formulas' floating-point operations, by tracing them as a kernel's compilation does."""

import itertools
from functools import cache, partial
from typing import NamedTuple

from llvmlite import ir

from nsss.autodiff import compositing, loss
from nsss.autodiff.projection import Splat, Viewpoint
from nsss.autodiff.variant import Variant
from nsss.families import family_named
from nsss.primitives import Vec2, Vec3, flatten, unflatten
from nsss.primitives.traced import FLOAT, Traced
from nsss.stages.projection import project_row, project_row_backward
from nsss.stages.table import COLUMNS, TABLE_COLUMNS, Tables
from nsss.stages.update import StepSettings, update_colour, update_geometry

VARIANT = Variant(family_named("polynomial"), lean_colour=True)
ARITHMETIC = {"fadd", "fsub", "fmul", "fdiv"}  # comparisons, selections and special functions count as free


class Operations(NamedTuple):
    cull: int  # for a component
    project: int  # for a visible one, with its culling
    project_backward: int
    update_geometry: int
    update_colour: int
    composite: int  # for a pixel and a splat
    composite_backward: int
    loss: int  # for one channel of a pixel


def count(*results):
    """The distinct additions, multiplications and divisions that some traced numbers depend on."""
    values = [number.value for number in flatten(results) if isinstance(number, Traced)]
    first_alike, same = {}, {}

    def name(value):
        return str(value) if isinstance(value, ir.Constant) else id(same.get(id(value), value))

    instructions = values[0].parent.instructions
    for each in instructions:
        unique = id(each) if each.opname == "load" else getattr(each, "op", None)
        same[id(each)] = first_alike.setdefault((each.opname, unique, *map(name, each.operands)), each)
    needed, total = set(map(name, values)), 0
    for each in reversed(instructions):
        if id(each) in needed:
            needed.update(map(name, each.operands))
            total += each.opname in ARITHMETIC
    return total


def _unknowns(device):
    module = ir.Module()
    module.triple = "nvptx64" if device == "cuda" else "host"
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [FLOAT.as_pointer()]), "counted")
    builder = ir.IRBuilder(function.append_basic_block())
    return (Traced(builder, builder.load(function.args[0])) for _ in itertools.count())


@cache
def operations_on(device):
    numbers = _unknowns(device)

    def some(kind):
        return unflatten(kind, numbers)

    def row(columns=COLUMNS):
        return list(itertools.islice(numbers, columns))

    def changed_by(update, *arguments):
        rows = Tables(*map(row, TABLE_COLUMNS))
        update(rows, row(), *arguments, some(StepSettings))
        return tuple(itertools.chain(*rows))

    projected, visible = project_row(VARIANT, row(), some(Viewpoint)), next(numbers) > 0
    d_row, _ = project_row_backward(VARIANT, row(), some(Viewpoint), some(compositing.GradientSums), visible)
    splat, (cut, x, y, weight) = some(Splat), row(4)
    offset, window = compositing.whitened_offset(splat, Vec2(x, y)), some(loss.Window)
    blurred_fields = len(loss.Window._fields) + len(loss.WindowGradient._fields)
    earlier = some(compositing.BackwardState), some(compositing.GradientSums)
    state, sums = compositing.composite_backward(VARIANT, splat, cut, offset, some(Vec3), *earlier)
    return Operations(
        cull=count(projected[1]),
        project=count(projected),
        project_backward=count(*d_row),
        update_geometry=count(changed_by(update_geometry, some(Vec3))),
        update_colour=count(changed_by(partial(update_colour, VARIANT), visible)),
        composite=count(
            compositing.composite(VARIANT, splat, cut, offset, compositing.Pixel(some(Vec3), weight))
        ),
        composite_backward=count(state, compositing.sums_in_use(VARIANT, sums)),
        loss=blurred_fields * 2 * (2 * len(loss.WINDOW) - 1)
        + count(
            loss.window_terms(x, y),
            loss.pixel_loss(x, y, window, some(loss.LossWeights)),
            loss.ssim_backward(window, cut),
            loss.pixel_loss_backward(x, y, some(loss.WindowGradient), some(loss.LossWeights), cut),
        ),
    )
