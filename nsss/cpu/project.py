"""Project sixteen components at a time, and count the tiles that they reach."""

from nsss.autodiff.projection import Viewpoint
from nsss.cpu.frame import Frame, tile_box, tile_count
from nsss.cpu.lanes import lowest_bit, to_bits, transpose
from nsss.cpu.launch import parallel, subroutine
from nsss.primitives import LANES, Integer, Memory, flatten, formula, unflatten
from nsss.stages.projection import project_row
from nsss.stages.table import Row


@subroutine
def blocks_of(frame: Frame, chunk: int) -> range:
    start = chunk * frame.chunk_blocks
    return range(start, min(start + frame.chunk_blocks, (frame.components + LANES - 1) // LANES))


@formula
def _visible_lanes(table: Memory, block: Integer, view: Memory) -> Integer:
    """The colour goes unused here, so the compiler drops it, and the reading of the harmonics too."""
    return to_bits(project_row(Row.of_block(table, block), unflatten(Viewpoint, view))[2])


@formula
def _write_splats(table: Memory, block: Integer, view: Memory, splats: Memory) -> Integer:
    """Returns the visible lanes again: the boxes written here need not round as the first look did."""
    splat, footprint, visible = project_row(Row.of_block(table, block), unflatten(Viewpoint, view))
    for lane, record in enumerate(transpose(flatten((splat, footprint)))):
        splats[(block * LANES + lane) * LANES] = record
    return to_bits(visible)


@parallel
def project(frame: Frame, chunk: int, worker: int) -> None:
    tally, pairs = frame.tallies[chunk], 0
    for tile in range(len(tally)):
        tally[tile] = 0
    for block in blocks_of(frame, chunk):
        visible = _visible_lanes(frame.table, block, frame.viewpoint)
        visible &= (1 << min(frame.components - block * LANES, LANES)) - 1
        if visible:
            visible &= _write_splats(frame.table, block, frame.viewpoint, frame.splats)
        frame.visible[block] = visible
        while visible:
            box = tile_box(frame.splats, block * LANES + lowest_bit(visible))
            visible &= visible - 1
            pairs += tile_count(box)
            for row in range(box.top, box.bottom + 1):
                for column in range(box.left, box.right + 1):
                    tally[row * frame.tiles_across + column] += 1
    tally[-1] = pairs
