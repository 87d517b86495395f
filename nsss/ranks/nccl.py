"""Splats and their gradient sums from GPU to GPU."""

from nsss.cuda import runtime
from nsss.errors import NsssError
from nsss.parameters import Array
from nsss.team import Team


class NcclSwap:
    """A `Swap` that is queued on the kernels' stream, so the host does not wait for it."""

    def __init__(self, team: Team) -> None:
        self._nccl, gpu = runtime.import_nccl(), runtime.gpu()
        if not self._nccl.available:
            package = f"nvidia-nccl-cu{gpu.xp.cuda.runtime.runtimeGetVersion() // 1000}"
            raise NsssError(f"Training on several GPUs needs NCCL. Run: pip install {package}")
        if len(gpus := set(team.allgather(gpu.identity))) < team.size:
            raise NsssError(
                f"{team.size} ranks have only {len(gpus)} GPUs between them. "
                "Start one rank for each GPU, or use --device cpu."
            )
        name = team.broadcast(None if team.rank else self._nccl.get_unique_id())
        self._communicator = self._nccl.NcclCommunicator(team.size, name, team.rank)
        self._stream = gpu.xp.cuda.get_current_stream().ptr

    def __call__(self, outgoing: Array, sent: list[int], incoming: Array, received: list[int]) -> None:
        self._nccl.groupStart()
        for move, array, counts in (
            (self._communicator.send, outgoing, sent),
            (self._communicator.recv, incoming, received),
        ):
            address, width = array.data.ptr, array.shape[1]
            for peer, rows in enumerate(counts):
                if rows:
                    move(address, rows * width, self._nccl.NCCL_FLOAT32, peer, self._stream)
                address += rows * width * array.itemsize
        self._nccl.groupEnd()
