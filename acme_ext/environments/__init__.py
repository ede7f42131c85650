"""From a name or a function to a `dm_env.Environment`. Nothing here imports TensorFlow."""

from acme_ext.environments.environment import Environment
from acme_ext.environments.loading import make_environment

__all__ = ["Environment", "make_environment"]
