"""`shim jobs`, `shim queues` and `shim nodes`. They show what is, and plan nothing."""
