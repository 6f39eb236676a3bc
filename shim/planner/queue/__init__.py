"""The pending pods: in which order they are tried, and when they are tried again."""
