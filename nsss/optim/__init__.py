"""How parameters move: Adam, SGHMC with its random numbers, and the split that recycling uses."""
