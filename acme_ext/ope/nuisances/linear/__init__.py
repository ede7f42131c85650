"""Cross-fitted solutions of the Bellman equation and of its adjoint, the flow equation."""
