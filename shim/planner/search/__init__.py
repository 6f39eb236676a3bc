"""The exhaustive search for a gang's placement, after the greedy pass has found none."""
