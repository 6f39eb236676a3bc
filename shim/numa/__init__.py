"""A replay of the kubelet's admission: hints, the merge, and the CPU, device and memory picks."""
