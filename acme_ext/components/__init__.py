"""Agents and networks from other papers, which the main job does not use. `agents` and `networks` export them."""
