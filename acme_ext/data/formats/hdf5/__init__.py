"""HDF5, in the layouts of D4RL, Minari, d3rlpy and robomimic."""
