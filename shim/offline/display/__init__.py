"""The answers as people read them in a terminal."""
