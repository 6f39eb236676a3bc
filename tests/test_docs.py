"""The manual's links lead somewhere, and its page on the interface is whole. e2e/test_docs.py runs its commands."""

import re
from pathlib import Path

import pytest
import typer

from shim.cli.main import app

ROOT = Path(__file__).parents[1]
README, INTERFACE = ROOT / "README.md", ROOT / "docs/interface.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "examples/README.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    def resolves(path, anchor):
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(*link)] == []


def test_the_readme_leads_to_every_page():
    assert {ROOT / path for path, _ in links(README)} >= set(PAGES) - {README}


def test_the_interface_names_every_command_and_exactly_the_flags_of_run():
    commands, text = typer.main.get_command(app).commands, INTERFACE.read_text()
    assert set(re.findall(r"`shim ([a-z][a-z-]*)`", text)) == set(commands)
    table = text.partition("### `shim run`")[2].partition("###")[0]
    flags = {flag for each in commands["run"].params for flag in (*each.opts, *each.secondary_opts)}
    assert set(re.findall(r"`(--[a-z-]+)", table)) == flags


def test_the_interface_names_exactly_our_annotations_and_labels():
    sources = [*ROOT.glob("shim/**/*.py"), *ROOT.glob("charts/*/templates/**/*.yaml")]
    used = {key for source in sources for key in re.findall(r'"(shim-scheduler/[a-z-]+)"', source.read_text())}
    assert set(re.findall(r"`(shim-scheduler/[a-z-]+)`", INTERFACE.read_text())) == used
