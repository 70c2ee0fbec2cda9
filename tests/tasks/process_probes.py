"""Ways to wait for what another process does, which can set no event of ours."""

import subprocess
import time


def until(condition):
    """Return the first true value of `condition`; the suite's time-out ends a vain wait."""
    while not (value := condition()):
        time.sleep(0.005)
    return value


def state_of(pid):
    """Return the first letter of the process's state, or "" if it is gone or only a zombie."""
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1].replace("Z", "")
