"""An actor, replay and a learner, joined as an Acme agent."""

from typing import TYPE_CHECKING

from acme_ext import lazy

__all__ = ["Agent", "OUProcess", "make_agent"]

if TYPE_CHECKING:
    from acme_ext.agents.agent import Agent, make_agent
    from acme_ext.agents.exploration import OUProcess
else:
    __getattr__, __dir__ = lazy.exports(__name__, {"Agent": "agent", "OUProcess": "exploration", "make_agent": "agent"})
