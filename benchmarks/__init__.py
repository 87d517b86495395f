"""Timings of nsss, alone and beside its peers: `make benchmark` and `make gpu-report`."""
