"""What a waiting pod is told."""
