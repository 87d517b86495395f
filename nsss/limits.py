"""The largest inputs that nsss takes. Anything past them is refused before memory is spent on it."""

MAX_COMPONENTS = 50_000_000
MAX_PHOTOS = 1_000_000
MAX_PHOTO_PIXELS = 256_000_000
MAX_PHOTO_SIDE = 32_000
MAX_POINTS = 500_000_000
