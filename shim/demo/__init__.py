"""`shim demo`: a small cluster in the sandbox, the real scheduler, and a story."""
