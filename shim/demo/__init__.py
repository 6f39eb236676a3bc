"""`shim demo`: a small cluster in the sandbox, the real scheduler, and five steps to watch."""
