"""A stand-in for `cupy.cuda.nccl`, which moves the emulator's memory by MPI. It keeps NCCL's rules."""

import os

from mpi4py import MPI

available = True
NCCL_FLOAT32 = 7
_group = None


def get_unique_id():
    return os.urandom(128)


def groupStart():
    global _group
    assert _group is None
    _group = []


def groupEnd():
    global _group
    requests, _group = [start() for start in _group], None
    MPI.Request.Waitall(requests)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        assert (ndev, rank) == (MPI.COMM_WORLD.size, MPI.COMM_WORLD.rank)
        assert len(set(MPI.COMM_WORLD.allgather(commId))) == 1
        self._world = MPI.COMM_WORLD.Dup()

    def send(self, sendbuf, count, datatype, peer, stream):
        self._queue(self._world.Isend, sendbuf, count, datatype, peer)

    def recv(self, recvbuf, count, datatype, peer, stream):
        self._queue(self._world.Irecv, recvbuf, count, datatype, peer)

    def _queue(self, move, address, count, datatype, peer):
        assert datatype == NCCL_FLOAT32 and type(address) is type(count) is int
        _group.append(lambda: move(MPI.buffer.fromaddress(address, 4 * count), peer))
