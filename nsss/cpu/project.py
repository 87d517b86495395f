"""Project sixteen components at a time, and count the tiles that they reach."""

from nsss.autodiff.projection import Viewpoint
from nsss.autodiff.variant import Variant
from nsss.cpu.lanes import lowest_bit, to_bits, write_records
from nsss.cpu.launch import parallel, subroutine
from nsss.cpu.workspace import SPLAT_FLOATS, Workspace, blocks_of, tile_box, tile_count
from nsss.primitives import LANES, Integer, Memory, formula, unflatten
from nsss.stages.projection import project_row
from nsss.stages.table import Row


@formula
def visible_lanes(variant: Variant, table: Memory, block: Integer, view: Memory) -> Integer:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return to_bits(project_row(variant, Row.of_block(table, block), unflatten(Viewpoint, view))[1])


@formula
def _write_splats(variant: Variant, table: Memory, block: Integer, view: Memory, splats: Memory) -> Integer:
    """Returns the visible lanes again: the boxes written here need not round as the first look did."""
    projected, visible = project_row(variant, Row.of_block(table, block), unflatten(Viewpoint, view))
    write_records(splats.at(block * (LANES * SPLAT_FLOATS)), projected)
    return to_bits(visible)


@subroutine
def lanes_in_use(components: int, block: int) -> int:
    return (1 << min(components - block * LANES, LANES)) - 1


@subroutine
def count_pairs(work: Workspace, chunk: int, block: int) -> None:
    """Add a block's visible splats to its chunk's tally."""
    tally, visible, pairs = work.tallies[chunk], work.visible[block], 0
    while visible:
        box = tile_box(work.splats, block * LANES + lowest_bit(visible))
        visible &= visible - 1
        pairs += tile_count(box)
        for row in range(box.top, box.bottom + 1):
            for column in range(box.left, box.right + 1):
                tally[row * work.tiles_across + column] += 1
    tally[-1] += pairs


@subroutine
def clear_tally(work: Workspace, chunk: int) -> None:
    for tile in range(work.tallies.shape[1]):
        work.tallies[chunk, tile] = 0


@parallel
def project(work: Workspace, chunk: int, worker: int, variant: Variant) -> None:
    clear_tally(work, chunk)
    for block in blocks_of(work, chunk):
        visible = visible_lanes(variant, work.table, block, work.viewpoint)
        visible &= lanes_in_use(work.components, block)
        if visible:
            visible &= _write_splats(variant, work.table, block, work.viewpoint, work.splats)
        work.visible[block] = visible
        count_pairs(work, chunk, block)
