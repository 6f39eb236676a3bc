"""The plugin interfaces, and the code that runs plugins over all nodes at once."""
