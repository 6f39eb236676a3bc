"""Immutable values decoded from API objects."""
