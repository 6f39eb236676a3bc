"""What the programs share: listening, logging, and reading a queue file."""
