"""Where learners get their batches."""

from acme_ext.replay.base import Replay
from acme_ext.replay.buffer import ReplayBuffer
from acme_ext.replay.in_memory import InMemoryBatches
from acme_ext.replay.make import make_replay
from acme_ext.replay.reverb_bridge import enable_reverb
from acme_ext.replay.reverb_replay import ReverbReplay

__all__ = ["InMemoryBatches", "Replay", "ReplayBuffer", "ReverbReplay", "enable_reverb", "make_replay"]
