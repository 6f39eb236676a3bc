"""Carries out the planner's decisions on the API server."""
