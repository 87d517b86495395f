"""A table in pieces, as it passes between the ranks' devices and the leader's host.

Components are dealt out like cards: of N ranks, rank i % N holds component i. So every shard is an even
sample of the whole scene, and has about the same share of each view.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from nsss.parameters import Array, on_host
from nsss.primitives import LANES
from nsss.stages.table import blocks_for
from nsss.team import Team

BLOCKS_AT_ONCE = 4096  # 16 MB, so that saving needs no spare memory


def pieces(total: int, team: Team) -> list[range]:
    """Runs of the blocks that a table of `total` components would have in one process."""
    blocks, length = blocks_for(total), -(-BLOCKS_AT_ONCE // team.size) * team.size
    return [range(start, min(start + length, blocks)) for start in range(0, blocks, length)]


def gather_piece(table: Array, piece: range, team: Team) -> np.ndarray:
    """The piece on the leader. The others get an empty array."""
    parts = team.gather(on_host(table[_own_blocks(piece, team)]))
    if len(parts) <= 1:
        return parts[0] if parts else np.empty(0)
    columns = table.shape[1]
    lanes = np.stack(parts, axis=-1).reshape(-1, columns, team.size, LANES)
    return np.ascontiguousarray(lanes.swapaxes(1, 2)).reshape(-1, columns, LANES)[: len(piece)]


def scatter_table(
    table: Array, total: int, read: Callable[[range], np.ndarray] | None, xp: ModuleType, team: Team
) -> None:
    """Fill each rank's table from the pieces that the leader reads, in order. The others have no `read`."""
    for piece in pieces(total, team):
        parts = _parted(read(piece), team.size) if read else []
        table[_own_blocks(piece, team)] = xp.asarray(team.scatter(parts))


def _own_blocks(piece: range, team: Team) -> slice:
    return slice(piece.start // team.size, -(-piece.stop // team.size))


def _parted(blocks: np.ndarray, ranks: int) -> list[np.ndarray]:
    if ranks == 1:
        return [blocks]
    columns = blocks.shape[1]
    blocks = np.pad(blocks, [(0, -len(blocks) % ranks), (0, 0), (0, 0)])
    lanes = blocks.reshape(-1, ranks, columns, LANES).swapaxes(1, 2).reshape(-1, columns, LANES, ranks)
    return [np.ascontiguousarray(lanes[..., rank]) for rank in range(ranks)]
