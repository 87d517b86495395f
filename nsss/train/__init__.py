"""The training algorithm: `trainer.py`, and the views, loss, schedule and strategy that it uses."""
