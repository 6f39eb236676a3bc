"""`shim demo`: a small cluster in the sandbox, the real scheduler, and six steps to watch."""
