"""Programs that record the verdicts in tests/cases from the real kube-scheduler and kubelet."""
