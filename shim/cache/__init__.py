"""The scheduler's cache: the Context, its State, and the totals and indexes that derive from the pods."""
