"""The Dockerfile as data, for the tests that follow its steps without a container engine."""

import re

from e2e.support.installed import ROOT

STEPS = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)
"""Each instruction, with the rest of its line."""

CONTEXT = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
"""What a COPY may take."""

ALLOCATOR = dict(re.findall(r"(\w*MALLOC\w*)=(\S+)", dict(STEPS)["ENV"]))
"""The part of the image's environment that bears on speed and memory."""
