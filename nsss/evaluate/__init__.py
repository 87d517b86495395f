"""How good a model is: its renders, scored against photos."""
