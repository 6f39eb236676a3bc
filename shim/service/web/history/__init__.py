"""What has happened lately. It is kept in memory, within fixed bounds, by each replica for itself."""
