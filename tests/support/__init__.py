"""What the tests of every area share."""

import time


def wait_until(condition, timeout=60, interval=0.05):
    """Return the condition's first true value, or fail the test."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {value!r} after {timeout} s")
        time.sleep(interval)
    return value
