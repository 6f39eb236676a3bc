"""The form of a Kubernetes object's name."""

import re

NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
