"""Q functions that need no network."""
