"""The sets of nodes in which a gang is tried."""
