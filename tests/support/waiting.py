import time


def eventually(condition, seconds=30):
    """Call `condition` until its result is truthy, and return that result."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still nothing after {seconds} seconds"
        time.sleep(0.02)
    return found
