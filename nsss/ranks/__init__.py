"""Several processes, started by an MPI launcher, that train one model together."""
