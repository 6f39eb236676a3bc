"""docs/tutorial.md, typed into a shell that has only what `shim demo --empty` tells its reader to export."""

import os
import re
import signal
import subprocess
import time

from e2e.support.command import SHIM
from tests.test_docs import FENCE, ROOT

TUTORIAL = ROOT / "docs/tutorial.md"
BLOCKS = [(block[1], block[2]) for block in FENCE.finditer(TUTORIAL.read_text())]
VARYING = {
    r"\b(sweep|pretrain|finetune)-[a-z0-9]{5}\b": r"\1-POD",
    r"\bgpu-\d\b": "NODE",
    r"\b\d+(s|m(\d+s)?)\b": "AGE",
    r"\b[0-9a-f-]{36}\b": "UID",
    r" from \w+ namespace": "",  # an older kubectl does not say
}
ONLY_READS = re.compile(r"shim |kubectl get ")


def words(output):
    for pattern, name in VARYING.items():
        output = re.sub(pattern, name, output)
    return " ".join(output.split())


def matches(printed, shown):
    return re.fullmatch(".*".join(re.escape(words(part)) for part in shown.split("...\n")), words(printed))


def steps():
    for session in (text for language, text in BLOCKS if language == "console"):
        for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            yield command, shown


def test_the_queues_that_it_shows_are_those_that_it_applies():
    (shown,) = (text for language, text in BLOCKS if language == "yaml")
    assert words(shown) in words((ROOT / "examples/tutorial/teams.yaml").read_text())


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    assert [text for language, text in BLOCKS if language == "sh"] == ["make demo\n", ".venv/bin/shim demo --empty\n"]
    (sandboxes := tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(sandboxes)}
    reader = os.environ | {"HOME": str(tmp_path), "PATH": os.defpath, "COLUMNS": "110"}
    with subprocess.Popen([*SHIM, "demo", "--empty"], stdout=subprocess.PIPE, text=True, env=env) as demo:

        def enter(command):
            shell = ["sh", "-c", f"{export}exec 2>&1; {command}"]
            return subprocess.run(shell, cwd=ROOT, env=reader, stdout=subprocess.PIPE, text=True).stdout

        try:
            export = next(line for line in demo.stdout if line.startswith("  export "))
            for command, shown in steps():
                # A reader is slower than the cluster, and the test is not.
                deadline = time.monotonic() + 60 * bool(ONLY_READS.match(command))
                while not matches(printed := enter(command), shown):
                    assert time.monotonic() < deadline, f"$ {command}\n{printed}"
                    time.sleep(1)
        finally:
            demo.send_signal(signal.SIGINT)
    assert (demo.returncode, list(sandboxes.iterdir())) == (0, [])
