"""Project sixteen components at a time, and count the tiles that they reach."""

from nsss.autodiff.projection import Viewpoint
from nsss.cpu.frame import Frame, blocks_of, tile_box, tile_count
from nsss.cpu.lanes import lowest_bit, to_bits, transpose
from nsss.cpu.launch import parallel, subroutine
from nsss.primitives import LANES, Integer, Memory, flatten, formula, unflatten
from nsss.stages.projection import project_row
from nsss.stages.table import Row


@formula
def visible_lanes(table: Memory, block: Integer, view: Memory) -> Integer:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return to_bits(project_row(Row.of_block(table, block), unflatten(Viewpoint, view))[2])


@formula
def _write_splats(table: Memory, block: Integer, view: Memory, splats: Memory) -> Integer:
    """Returns the visible lanes again: the boxes written here need not round as the first look did."""
    splat, footprint, visible = project_row(Row.of_block(table, block), unflatten(Viewpoint, view))
    for lane, record in enumerate(transpose(flatten((splat, footprint)))):
        splats[(block * LANES + lane) * LANES] = record
    return to_bits(visible)


@subroutine
def lanes_in_use(components: int, block: int) -> int:
    return (1 << min(components - block * LANES, LANES)) - 1


@subroutine
def count_pairs(frame: Frame, chunk: int, block: int) -> None:
    """Add a block's visible splats to its chunk's tally."""
    tally, visible, pairs = frame.tallies[chunk], frame.visible[block], 0
    while visible:
        box = tile_box(frame.splats, block * LANES + lowest_bit(visible))
        visible &= visible - 1
        pairs += tile_count(box)
        for row in range(box.top, box.bottom + 1):
            for column in range(box.left, box.right + 1):
                tally[row * frame.tiles_across + column] += 1
    tally[-1] += pairs


@subroutine
def clear_tally(frame: Frame, chunk: int) -> None:
    for tile in range(frame.tallies.shape[1]):
        frame.tallies[chunk, tile] = 0


@parallel
def project(frame: Frame, chunk: int, worker: int) -> None:
    clear_tally(frame, chunk)
    for block in blocks_of(frame, chunk):
        visible = visible_lanes(frame.table, block, frame.viewpoint) & lanes_in_use(frame.components, block)
        if visible:
            visible &= _write_splats(frame.table, block, frame.viewpoint, frame.splats)
        frame.visible[block] = visible
        count_pairs(frame, chunk, block)
