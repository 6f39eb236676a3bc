"""Gangs are placed in the fewest blocks and racks, and kept within the levels that they require."""
