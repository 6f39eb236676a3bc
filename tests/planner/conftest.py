import pytest

from tests.simulation import Simulation


@pytest.fixture
def start():
    """Makes a Simulation and lets it come to rest. Each is audited when its test ends."""
    started = []

    def start(*objects, **options):
        started.append(Simulation(*objects, **options))
        started[-1].run()
        return started[-1]

    yield start
    for simulation in started:
        simulation.check()
