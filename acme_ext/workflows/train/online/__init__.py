"""Training in an environment, in this process or with actors on Ray."""
