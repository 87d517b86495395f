"""What the setting `kernel` may name. It stands apart from the families, which take a while to import."""

KERNEL_NAMES = ["student", "gaussian", "polynomial"]  # defining a `Family` adds its name
