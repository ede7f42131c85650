"""What every reader is given, what it yields, and what several of them need."""
