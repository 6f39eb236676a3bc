"""What every command owes a terminal, a pipe and an impatient user."""

import os
import subprocess
import sys

import pytest

from shim.offline.display import progress
from shim.sandbox.objects import node, pod
from tests.offline.builders import as_list

SHIM = [sys.executable, "-m", "shim"]


@pytest.mark.parametrize("command", ["dry-run", "explain"])
def test_names_stay_text(shim, command):
    result = shim(command, cluster=[node("[red]\x1b[2J"), pod("a\x1b]0;x\x07:smile:"), pod("b\nc", 99)])
    assert all(line.isprintable() for line in result.out.splitlines())
    assert "[red]\\x1b[2J" in result.out
    assert ":smile:" in result.out


@pytest.mark.parametrize("columns", [60, 80, 120])
@pytest.mark.parametrize("command", ["dry-run", "explain"])
def test_no_line_is_wider_than_the_terminal(shim, monkeypatch, command, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    nodes = [node(f"ip-10-0-{n}-123.eu-central-1.compute.internal") for n in range(9)]
    result = shim(command, cluster=[*nodes, pod("a" * 63, 1), pod("b" * 63, 99)])
    assert max(map(len, result.out.splitlines())) <= columns


def test_tables_leave_out_a_domain_only_if_all_nodes_share_it(shim):
    shared, mixed = [node("a.eu.internal"), node("b.eu.internal")], [node("a.eu.internal"), node("a.us.internal")]
    assert "Pod default/p 1 a Requested" in shim("dry-run", cluster=[*shared, pod("p")]).words
    assert "Pod default/p 1 a.eu.internal Requested" in shim("dry-run", cluster=[*mixed, pod("p")]).words


def test_colour_is_for_terminals_that_want_it(shim, monkeypatch):
    cluster, green = [node("n1"), pod("a")], "32m"
    assert "\x1b" not in shim("dry-run", cluster=cluster).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert green in shim("dry-run", cluster=cluster).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert green not in shim("dry-run", cluster=cluster).out


def test_a_closed_pipe_keeps_the_exit_code_and_is_no_error(save):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*SHIM, "dry-run", "--cluster", save(as_list(node("n1"), pod("a")))]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_an_ascii_terminal_gets_escapes_and_a_file_needs_no_api_client(save):
    cluster = save(as_list(node("n\u00e9"), pod("a")))
    command = [sys.executable, "-X", "importtime", "-m", "shim", "dry-run", "--cluster", cluster]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "n\\xe9" in result.stdout
    assert not imported(result) & {"aiohttp", "kubernetes", "kopf"}


def test_help_loads_no_program():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shim", "--help"], capture_output=True, text=True
    )
    assert "dry-run" in result.stdout
    assert not imported(result) & {"aiohttp", "kubernetes", "numpy", "shim.planner"}


def test_only_a_long_run_shows_progress(capsys, monkeypatch):
    with progress.Progress():
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SECONDS_IN_A_LOG", 0.001)
    with progress.Progress() as line:
        line.say("Planning")
        while "Planning" not in (said := capsys.readouterr()).err:
            assert said.out == ""


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
