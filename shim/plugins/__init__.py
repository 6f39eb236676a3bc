"""Every scheduling rule. `registry.py` lists them; none imports another, or the planner."""
