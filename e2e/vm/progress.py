"""A pytest plugin that shows a failure at once, because the run's end may be far off."""


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
