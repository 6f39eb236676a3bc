"""A secondary scheduler for Kubernetes. The modules are internal; docs/interface.md lists what is public."""
