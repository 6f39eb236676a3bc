"""How much input is too much. Each limit is above real use, and docs/input.md states it."""

MIB = 2**20

JSON_BYTES = 4096 * MIB
YAML_BYTES = 128 * MIB
PODS = 150_000
"""Kubernetes' own limit for a cluster, as is the next."""
NODES = 5_000
TRACE_BYTES = 256 * MIB
"""Once unpacked."""
TRACE_JOBS = 1_000_000
