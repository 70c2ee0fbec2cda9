"""A look at another process, which can set no event of ours."""

import subprocess


def state_of(pid):
    """Return the first letter of the process's state, or "" if it is gone or only a zombie."""
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1].replace("Z", "")
