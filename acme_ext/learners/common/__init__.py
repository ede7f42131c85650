"""What all learners share: the base class, its loops, losses, optimisers and target networks."""
