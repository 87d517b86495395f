"""The largest inputs that nsss takes. Anything past them is refused before memory is spent on it."""

MAX_COMPONENTS = 500_000_000  # kernels number components with 32-bit integers, and their numbers with 64
MAX_PHOTOS = 1_000_000
MAX_PHOTO_PIXELS = 256_000_000
MAX_PHOTO_SIDE = 32_000
MAX_POINTS = 500_000_000
MAX_COORDINATE = 1e15  # of a point, pose or lens: far beyond Earth-centred millimetres, and safe to square
