"""The planner on a cluster in memory, in place of an API server."""
