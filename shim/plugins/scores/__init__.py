"""Plugins that only score nodes."""
