"""Photos on the GPU: uploaded on first use, and kept while there is room."""

from weakref import WeakKeyDictionary

import numpy as np

from nsss.cuda.runtime import Gpu
from nsss.parameters import Array
from nsss.photo import Photo

RESERVE = 0.25  # of the GPU's memory: for recycling, evaluation, and whatever else the machine is doing


class PhotoCache:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._kept: WeakKeyDictionary[Photo, Array] = WeakKeyDictionary()

    def texels(self, photo: Photo) -> Array:
        """One int32 for each pixel. CuPy uploads through pinned memory, so this does not wait."""
        if photo in self._kept:
            return self._kept[photo]
        texels = self._gpu.xp.asarray(np.ascontiguousarray(photo.texels).view(np.int32))
        if self._gpu.free_bytes() > RESERVE * self._gpu.total_bytes():
            self._kept[photo] = texels
        return texels

    def clear(self) -> None:
        self._kept.clear()
