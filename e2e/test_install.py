"""Installed outside the checkout, with only the dependencies that it declares, the program runs."""

import sys

import pytest

from e2e.support.installed import ROOT, copy, files_of, run, schedules_a_pod

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A repository of the present sources, committed or not, beside an empty environment."""
    folder = tmp_path_factory.mktemp("install")
    (repository := folder / "repository").mkdir()
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml", "shim"):
        copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message=Sources"]):
        run(*git, *step, cwd=repository)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    return folder


def wheel(place):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./repository", cwd=place)
    return next(place.glob("shim_scheduler-*-py3-none-any.whl"))


def git_url(place):
    return f"git+{(place / 'repository').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_is_whole_and_schedules(source, place, cluster):
    pip, shim = [sys.executable, "-m", "pip", "--python=venv/bin/python"], place / "venv/bin/shim"
    if shim.exists():  # the dependencies stay, because they take long to install
        run(*pip, "uninstall", "--yes", "shim-scheduler", cwd=place)
    run(*pip, "install", "--no-compile", f"--constraint={ROOT / 'constraints.txt'}", source(place), cwd=place)
    assert files_of(next(place.glob("venv/lib/*/site-packages/shim"))) == files_of(place / "repository/shim")
    schedules_a_pod(cluster, [shim], cluster.kubeconfig)
