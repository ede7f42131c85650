"""The loops behind `train`: `offline`, `online` and `distributed`, each driven by a `Run`."""
