from tests.kube.running import pytest_pyfunc_call  # noqa: F401
