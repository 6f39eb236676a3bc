"""The search for victims."""
