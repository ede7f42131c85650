"""What the logging policy did, and what it never did."""
