"""Time the stages of real steps, where each finds the caches as the one before left them."""

import threading
import time
from collections import defaultdict
from statistics import fmean

STAGES = ["project", "intersect_tiles", "rasterise", "loss", "rasterise_backward", "update"]


def wait_for(backend):
    if backend.name == "cuda":
        backend.xp.cuda.Device().synchronize()


class PoolClock:
    """Takes the place of the lock that is held around each parallel CPU kernel, and adds up that time."""

    def __init__(self):
        self._lock, self.seconds = threading.Lock(), 0.0

    def __enter__(self):
        self._lock.acquire()
        self.seconds -= time.perf_counter()

    def __exit__(self, *_):
        self.seconds += time.perf_counter()
        self._lock.release()


class Stopwatch:
    """Times a trainer's stages from now on. A GPU stamps the times itself, so the host need not wait."""

    def __init__(self, trainer):
        self._backend, self.pool = trainer.backend, PoolClock()
        self.arguments = {}  # of each stage's latest call
        self.reset()
        for stage in STAGES:
            setattr(self._backend, stage, self._timed(stage, getattr(self._backend, stage)))

    def reset(self):
        self._spans, self._pooled = defaultdict(list), defaultdict(list)

    def seconds(self, stage):
        """The mean, so that the stages add up to a step."""
        wait_for(self._backend)
        return _own(stage, lambda stage: fmean(self._between(*span) for span in self._spans[stage]))

    def serial_seconds(self, stage):
        """What a CPU spends outside its parallel kernels, once `pool` has been put in place."""
        return self.seconds(stage) - _own(stage, lambda stage: fmean(self._pooled[stage]))

    def _timed(self, stage, method):
        def run(*arguments):
            self.arguments[stage] = arguments
            pooled, started = self.pool.seconds, self._now()
            result = method(*arguments)
            self._spans[stage].append((started, self._now()))
            self._pooled[stage].append(self.pool.seconds - pooled)
            return result

        return run

    def _now(self):
        if self._backend.name == "cpu":
            return time.perf_counter()
        event = self._backend.xp.cuda.Event()
        event.record()
        return event

    def _between(self, start, end):
        return (
            end - start
            if self._backend.name == "cpu"
            else self._backend.xp.cuda.get_elapsed_time(start, end) / 1e3
        )


def _own(stage, seconds):
    """Rasterising begins by intersecting the tiles, which is counted apart."""
    return seconds(stage) - (seconds("intersect_tiles") if stage == "rasterise" else 0)
