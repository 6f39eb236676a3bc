"""A snapshot in, decisions out: order, gangs, preemption and explanations."""
