"""An actor, replay and a learner, joined as an Acme agent."""

from typing import TYPE_CHECKING

from acme_ext import lazy

__all__ = ["Agent", "make_agent"]

if TYPE_CHECKING:
    from acme_ext.agents.agent import Agent, make_agent
else:
    __getattr__, __dir__ = lazy.exports(__name__, {"Agent": "agent", "make_agent": "agent"})
