"""Waiting for what other threads and processes do. The limits only end a test that would hang."""

import time


def eventually(check, seconds=90):
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {check}"
        time.sleep(0.05)
    return result
