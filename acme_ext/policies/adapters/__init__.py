"""Other libraries' models as policies."""
