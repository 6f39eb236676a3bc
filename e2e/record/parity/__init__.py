"""Records kube-scheduler's verdicts. tests/cases/parity/README.md says how to run it."""
