from tests.cli.conftest import save, shim  # noqa: F401
