"""Training: settings, the start, the loop, recycling, and the run folder with its checkpoints."""
