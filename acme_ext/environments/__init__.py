"""From a name or a function to a `dm_env.Environment`. Nothing here imports TensorFlow.

From the outside in:

    loading       From what a user writes to an `Environment`. `atari` makes the preprocessed games.
    environment   The one kind that agents and rollouts see: seeding, time limit and action noise.
    simulators    Gymnasium and dm_env environments behind one interface.
    spaces        Their observations and actions in one form.
"""

from acme_ext.environments.environment import Environment
from acme_ext.environments.loading import make_environment

__all__ = ["Environment", "make_environment"]
