"""The largest inputs that nsss takes. Anything past them is refused before memory is spent on it."""

MAX_COMPONENTS = 35_000_000  # kernels number the 60 parameters of each with 32-bit integers
MAX_PHOTOS = 1_000_000
MAX_PHOTO_PIXELS = 256_000_000
MAX_PHOTO_SIDE = 32_000
MAX_POINTS = 500_000_000
MAX_COORDINATE = 1e15  # of a point, pose or lens: far beyond Earth-centred millimetres, and safe to square
