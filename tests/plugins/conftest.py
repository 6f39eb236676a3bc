from tests.planner.conftest import start  # noqa: F401
