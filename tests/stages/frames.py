"""Drive a back end through its protocol."""

from nsss.parameters import Parameters, on_host
from nsss.primitives import LANES
from nsss.stages.table import TABLE_COLUMNS, Tables, blocks_for, pack, unpack


def tables_of(model, backend, spare_blocks=0):
    blocks = blocks_for(len(model)) + spare_blocks
    tables = Tables(*(backend.zeros((blocks, columns, LANES)) for columns in TABLE_COLUMNS))
    pack(model, tables.parameters, backend.xp)
    return tables


def read(table, count) -> Parameters:
    return unpack(on_host(table), count, sh_degree=3)
