"""Small tasks and listeners that many tests share."""

import threading
import time

from chainsched import SchedulerListener

WAIT = 20


def nothing():
    pass


def boom():
    raise ValueError("boom")


def sleeper(seconds):
    def sleep(context):
        context.sleep(seconds)

    return sleep


def flaky(failures, error=ValueError):
    calls = []

    def attempt():
        calls.append(None)
        if len(calls) <= failures:
            raise error(f"failure {len(calls)}")
        return len(calls)

    return attempt


def timeline(runs):
    return [(f"{run.due:%H:%M}", run.outcome) for run in runs]


def starts(sim, runs=None):
    """Seconds from the simulation's first midnight to each start."""
    runs = sim.runs if runs is None else runs
    return [
        run.started.timestamp()
        - run.started.replace(day=1, hour=0, minute=0, second=0, microsecond=0).timestamp()
        for run in runs
        if run.started
    ]


def eventually(condition, timeout=WAIT):
    """For what another thread or process does, and tells of by no event."""
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return found


class Recorder(SchedulerListener):
    def __init__(self):
        self.events = []
        self.errors = []
        self.threads = set()

    def _note(self, event):
        self.events.append(event)
        self.threads.add(threading.current_thread().name)

    def task_launching(self, executor):
        self._note(f"launching {executor.attempt}")

    def task_succeeded(self, executor):
        self._note("succeeded")

    def task_failed(self, executor, error):
        self._note(f"failed {type(error).__name__}")

    def task_retrying(self, executor, error):
        self._note(f"retrying {executor.attempt}")

    def task_skipped(self, run):
        self._note(run.outcome)

    def order_moved(self, order):
        self._note(f"moved {order.state}")

    def order_finished(self, order):
        self._note(f"finished {order.status}")

    def scheduler_error(self, error):
        self.errors.append(error)
