from shim.kube.errors import ApiError, UnreachableError
from shim.kube.retry import Backoff


def test_delays_double_up_to_the_longest_and_start_again_after_a_reset():
    backoff = Backoff(1, 10)
    for _ in range(2):
        for step in (1, 2, 4, 8, 10, 10):
            assert step / 2 <= backoff.delay(UnreachableError()) <= step
        backoff.reset()


def test_clients_that_fail_together_retry_apart():
    assert len({Backoff(1, 10).delay() for _ in range(10)}) > 1


def test_retry_after_lengthens_a_delay_and_never_shortens_it():
    assert Backoff(1, 10).delay(ApiError(429, retry_after=30)) == 30
    assert Backoff(1, 10).delay(ApiError(429, retry_after=0)) >= 0.5
