"""What every layer may use: atomic files, a user's `file.py:name`, lazy exports and network descriptions."""
