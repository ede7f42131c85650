"""Our speed against d3rlpy, Acme's stock agents and a plain DFIV step. `make benchmark` runs it."""
