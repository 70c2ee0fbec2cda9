"""A look at another process, which can set no event of ours."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from platforms import WINDOWS


def state_of(pid):
    """Return the first letter of the process's state, or "" if it is gone or only a zombie."""
    if WINDOWS:
        from chainsched._win32 import start_time

        return "R" if start_time(pid) else ""
    if sys.platform == "linux":  # where a small image has no ps
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1].replace("Z", "")
        except (FileNotFoundError, ProcessLookupError):
            return ""
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1].replace("Z", "")


def kill(pid):
    os.kill(pid, signal.SIGTERM if WINDOWS else signal.SIGKILL)
