"""What the host and the guest agree on."""

from shim.framework.settings import PlaceholderStyle

SHAPE = (2, 2, 2, 2)
"""Sockets, NUMA nodes, cores in a socket and threads in a core."""

REPOSITORY, TAG = "localhost/shim-scheduler", "test"
IMAGE = f"{REPOSITORY}:{TAG}"
PAUSE = PlaceholderStyle().image
