"""Which column means what. Where its name does not say, the user is asked."""
