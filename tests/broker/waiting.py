"""Waiting on a condition, with a deadline that allows for a busy machine."""

import time

PATIENCE = 150


def wait_for(condition, what, seconds=PATIENCE, pause=0.02):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return value
