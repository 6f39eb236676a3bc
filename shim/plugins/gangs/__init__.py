"""The ways to declare a gang."""
