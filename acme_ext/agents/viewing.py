"""An agent whose networks take observations in another form than its environment gives them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dm_env

from acme_ext.agents.agent import ReplayAgent


class ViewingAgent(ReplayAgent):
    """Acts on `view(observation)`, and puts that in replay."""

    def __init__(self, view: Callable[[Any], Any], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._view = view

    def select_action(self, observation: Any) -> Any:
        return super().select_action(self._view(observation))

    def observe_first(self, timestep: dm_env.TimeStep) -> None:
        super().observe_first(self._viewed(timestep))

    def observe(self, action: Any, next_timestep: dm_env.TimeStep) -> None:
        super().observe(action, self._viewed(next_timestep))

    def _viewed(self, timestep: dm_env.TimeStep) -> dm_env.TimeStep:
        return timestep._replace(observation=self._view(timestep.observation))
