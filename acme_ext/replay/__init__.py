"""Where learners get their batches."""

from acme_ext.replay.in_memory import InMemoryBatches

__all__ = ["InMemoryBatches"]
