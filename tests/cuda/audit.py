"""What can be counted without a GPU. `python -m tests.cuda.audit` prints it."""

import importlib
import pkgutil
import re
from typing import NamedTuple

import nsss.cuda
from nsss.autodiff.channels import Channels
from nsss.autodiff.variant import Variant
from nsss.cuda import cache, components, rasterise, update
from nsss.cuda.compiler import assemble
from nsss.cuda.kernel import Kernel
from nsss.families import family_named
from tests.cuda.emulator.parser import Instruction, parse
from tests.cuda.fixtures import emulation
from tests.cuda.traffic import atomics_per_pair, bytes_per_component

ARCHITECTURES = [75, 80, 86, 89, 90, 120]
VARIANTS = {
    "": Variant(),
    "gaussian": Variant(family_named("gaussian")),
    "polynomial": Variant(family_named("polynomial"), view_gradients=True, lean_colour=True),
    "depth": Variant(channels=Channels.of(["rgb", "depth"])),
    "corrections": Variant(view_gradients=True),
    "shard": Variant(view_gradients=True, sharded=True),
}


class Usage(NamedTuple):
    registers: int
    shared_bytes: int
    spilled_bytes: int
    stack_bytes: int


def all_kernels():
    modules = [
        importlib.import_module(f"nsss.cuda.{each.name}") for each in pkgutil.iter_modules(nsss.cuda.__path__)
    ]
    kernels = {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Kernel)
    }
    for factory, variants in [
        *[(each, ["", "gaussian", "polynomial"]) for each in (components.project, update.update)],
        *[
            (each, ["", "gaussian", "polynomial", "depth"])
            for each in (rasterise.rasterise, rasterise.rasterise_backward)
        ],
        *[(each, [""]) for each in (components.find_visible, components.pack)],
        (update.update, ["corrections", "shard"]),
        (update.project_backward, ["corrections"]),
    ]:
        kernels |= {
            f"{factory(VARIANTS[name]).name} {name}".strip(): factory(VARIANTS[name]) for name in variants
        }
    return kernels


def usage_of(kernel, architecture):
    name = f"{kernel.stem}.sm_{architecture}.log"
    log = cache.cached(name, lambda: assemble(kernel.ptx, architecture).log.encode()).decode()
    shared = re.search(r"(\d+) bytes smem", log)
    registers, spilled, stack = (
        int(re.search(pattern, log)[1])
        for pattern in (r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame")
    )
    return Usage(registers, int(shared[1]) if shared else 0, spilled, stack)


def instructions_of(kernel):
    return [item for item in parse(kernel.ptx).body if isinstance(item, Instruction)]


def slow_instructions(kernel):
    """The names of those that a GPU takes many times longer over than the code suggests."""
    found = set()
    for each in instructions_of(kernel):
        modifiers = set(each.modifiers)
        hazards = {
            "float64": "f64" in modifiers,
            "local memory": "local" in modifiers,
            "call": each.opcode == "call",
            "64-bit division": each.opcode in ("div", "rem") and modifiers & {"s64", "u64"},
            "exact division or root": each.opcode in ("div", "rcp", "sqrt") and "rn" in modifiers,
            "generic address": each.opcode in ("ld", "st", "atom")
            and not modifiers & {"global", "shared", "param"},
        }
        found.update(name for name, present in hazards.items() if present)
    return found


def per_pixel_instructions(kernel):
    """The longest run of straight PTX around an exponential: one patch's work for one splat."""
    runs = [[]]
    for item in parse(kernel.ptx).body:
        if isinstance(item, str) or item.opcode == "bra":
            runs.append([])
        else:
            runs[-1].append(item.opcode)
    return max(len(run) for run in runs if "ex2" in run)


if __name__ == "__main__":
    targets = ", ".join(map(str, ARCHITECTURES))
    print(f"| kernel | threads | registers (sm_{targets}) | shared bytes |\n|---|---|---|---|")
    for name, kernel in all_kernels().items():
        usages = [usage_of(kernel, architecture) for architecture in ARCHITECTURES]
        registers = ", ".join(str(usage.registers) for usage in usages)
        print(f"| `{name}` | {kernel.threads} | {registers} | {usages[0].shared_bytes:,} |")
    for name in ("rasterise", "rasterise_backward"):
        print(
            f"{name}: {per_pixel_instructions(all_kernels()[name])} PTX instructions for a pixel and a splat"
        )
    with emulation():
        print(f"rasterise_backward: {atomics_per_pair():.2f} atomic instructions for a splat and a tile\n")
        print("| bytes read + written, for a component | `project` | `update` |\n|---|---|---|")
        for name, visible, lazy_colour in [
            ("visible", True, True),
            ("unseen, with `lazy_colour`", False, True),
            ("unseen, without", False, False),
        ]:
            moved = bytes_per_component(visible=visible, lazy_colour=lazy_colour).values()
            print(f"| {name} | " + " | ".join(f"{read} + {written}" for read, written in moved) + " |")
