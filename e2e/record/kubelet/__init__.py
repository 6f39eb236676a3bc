"""Records the kubelet's verdicts in a virtual machine. tests/cases/kubelet/README.md says how to run it."""
