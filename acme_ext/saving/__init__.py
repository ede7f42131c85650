"""Checkpoints, from which training resumes, and snapshots, which run with TensorFlow alone."""

from acme_ext.saving.checkpointer import Checkpointer
from acme_ext.saving.snapshotter import Snapshotter, load_snapshot

__all__ = ["Checkpointer", "Snapshotter", "load_snapshot"]
