"""Files on disk, and `shim check`."""

import json
import subprocess
import sys
from textwrap import indent

import pytest

from shim.model.errors import UserError
from shim.runtime.queue_file import load_file
from tests.queues.files import file, only, queue

GOOD, BAD = file(queue("a")), file(queue("a", max={"memory": "1.5G"}))


def manifest(text, name="yunikorn-configs"):
    return f"kind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  queues.yaml: |\n{indent(text, '    ')}"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "queues.yaml").write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        BAD,
        manifest(BAD),
        manifest(BAD, "second-release"),
        manifest("\n\n" + BAD),
        "---\nkind: Namespace\n---\n---\n" + manifest(BAD),
        "kind: List\nitems:\n-\n" + indent(manifest(BAD), "  "),
        manifest(BAD) + "---\n" + manifest(GOOD, "yunikorn-defaults"),
    ],
    ids=["bare", "ConfigMap", "other name", "blank lines", "documents", "List", "configs beat defaults"],
)
def test_a_fault_has_the_line_of_the_outer_file(saved, text):
    assert only(load_file(saved(text)).faults, text)[1] == "memory: 1.5G"


def test_in_a_quoted_value_the_message_gives_the_inner_line(saved):
    text = json.dumps({"kind": "ConfigMap", "data": {"queues.yaml": BAD}}, indent="\t")
    message, line = only(load_file(saved(text)).faults, text)
    assert message.startswith("queues.yaml, line 10: memory")
    assert line.startswith('"queues.yaml"')


def test_a_file_saved_on_windows_reads_like_a_clean_one(saved):
    assert load_file(saved(manifest(GOOD).replace("\n", "\r\n"), "utf-16")).config == load_file(saved(GOOD)).config


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("apiVersion: v1\n", "nothing here has kind: ConfigMap"),
        (manifest(GOOD).replace("|", ""), "put a | after the colon"),
        (manifest(GOOD) + "binaryData: {queues.yaml.gz: AAAA}\n", "not a complete gzip file"),
        (manifest(GOOD) + "---\n[\n", "not valid YAML"),
        (manifest(GOOD) + "  queues.yaml: ''\n", "repeats line 5"),
    ],
    ids=["no map", "no bar", "archive", "syntax", "key twice"],
)
def test_faults_of_the_manifest(saved, text, reason):
    assert reason in only(load_file(saved(text)).faults, text)[0]


def test_a_configuration_that_another_hides_is_named(saved):
    text = manifest(BAD, "one") + "---\n" + manifest(GOOD, "two")
    assert only(load_file(saved(text)).warnings, text)[0].startswith("not checked")


def test_a_bad_setting_is_a_warning_at_its_line(saved):
    text = manifest(GOOD) + "  service.volumeBindTimeout: soon\n"
    assert only(load_file(saved(text)).warnings, text)[1] == "service.volumeBindTimeout: soon"


def test_an_empty_file_is_the_default_with_a_warning(saved):
    loaded = load_file(saved(""))
    assert (loaded.config.custom, [str(one) for one in loaded.warnings]) == (False, ["line 1: the file is empty"])


def test_files_that_cannot_be_read(saved, tmp_path):
    with pytest.raises(UserError, match="No such file"):
        load_file(tmp_path / "absent")
    with pytest.raises(UserError, match="line 2: byte 0xe9"):
        load_file(saved("\n# é", "latin-1"))
    with pytest.raises(UserError, match="limit of 4 MiB"):
        load_file(saved("#" * 5 * 2**20))


def check(path):
    command = [sys.executable, "-m", "shim", "check", path.name]
    result = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    return result.returncode, (result.stdout + result.stderr).splitlines()


def test_warnings_do_not_fail_the_check(saved):
    assert check(saved(file(queue("a", properties={"owner": "sue"})))) == (
        0,
        [
            "queues.yaml:9: warning: unknown property 'owner' is ignored; remove it",
            "queues.yaml is valid: 2 queues, 1 placement rule, 1 warning",
        ],
    )


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            file(queue("a", properties={"preemption.policy": "disable"})),
            "9: error: preemption.policy cannot be 'disable'; write one of default, fence, disabled",
        ),
        (
            manifest(GOOD, "any").replace("queues.yaml", "queues.yml"),
            "5: error: key 'queues.yml' is not read; queues are read from queues.yaml",
        ),
        (
            manifest("") + "  admissionController.filtering.processNamespaces: '*-batch'\n",
            "6: error: admissionController.filtering.processNamespaces cannot be '*-batch'; not a regular expression",
        ),
    ],
    ids=["property", "key", "setting"],
)
def test_slips_fail_the_check(saved, text, error):
    code, lines = check(saved(text))
    assert (code, lines[1:]) == (2, ["shim: queues.yaml is refused: 1 fault"])
    assert lines[0].startswith(f"queues.yaml:{error}")


def test_faults_fail_the_check(saved):
    assert check(saved(BAD)) == (
        2,
        [
            "queues.yaml:10: error: memory: '1.5G' is not a whole number with an optional unit; write 1500M",
            "shim: queues.yaml is refused: 1 fault",
        ],
    )
