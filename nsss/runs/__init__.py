"""A run: its plan, and the folder that holds its settings, log, checkpoint and results."""
