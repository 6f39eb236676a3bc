"""Dry runs: a cluster read once, or files, and no way to write."""
