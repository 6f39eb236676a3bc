"""Writes conditions, statuses and events."""
