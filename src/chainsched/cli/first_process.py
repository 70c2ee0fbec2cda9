"""What the first process of a container must do besides its work."""

import os
import signal
import sys

from chainsched.cli.signals import IDLE, RELOADS, STOPS, numbers


def leave_init_behind() -> None:
    """As PID 1, go on in a child, while this process passes on signals and reaps orphans.

    Reaping in the scheduler's own process would take the exit codes that `subprocess` waits for.
    """
    if sys.platform == "win32" or os.getpid() != 1:
        return
    signals = numbers("SIGCHLD", *STOPS, *RELOADS, *IDLE)
    # Blocked before the fork, so that none is lost: PID 1 gets no signal that it doesn't expect.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    if not (child := os.fork()):
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    while True:
        if (number := signal.sigwait(signals)) != signal.SIGCHLD:
            os.kill(child, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                os._exit(code if code >= 0 else 128 - code)
