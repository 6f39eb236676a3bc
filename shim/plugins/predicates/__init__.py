"""Plugins that filter nodes. Some score them too."""
