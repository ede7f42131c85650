"""File formats, each read into shards of an Arrow table. `registry` lists them, and `sources` finds a log's files."""
