"""Steps that were cut off before their next observation, and how they are completed."""
