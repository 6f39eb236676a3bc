"""Claims, volumes, zones and attach limits."""
