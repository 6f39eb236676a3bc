"""The ways to find room for a pod or a gang, in the order in which they are tried."""
