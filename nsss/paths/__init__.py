"""Where to put a camera: which way a scene stands, and the paths that videos follow."""
