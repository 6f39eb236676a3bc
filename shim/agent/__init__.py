"""The node agent, which publishes a node's topology report."""
