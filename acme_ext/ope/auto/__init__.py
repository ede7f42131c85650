"""How `auto` chooses its nuisances."""
