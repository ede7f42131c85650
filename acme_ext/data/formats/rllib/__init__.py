"""RLlib's sample batches, as JSON or as Parquet."""
