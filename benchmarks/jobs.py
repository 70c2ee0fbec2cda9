"""What a job's rules cost, and how waiters on a lock drain."""

import threading
import time

from benchmarks.harness import Countdown, Row
from chainsched import Job, Retry, Scheduler


def launches(count, **rules):
    """Seconds for each run, from the first launch to the last run."""
    done = Countdown(count)
    job = Job(done.tick, **rules)
    with Scheduler() as scheduler:
        began = time.time()
        for _ in range(count):
            scheduler.launch(job)
        return done.seconds_since(began) / count


def drain(count):
    done, release = Countdown(count), threading.Event()
    job = Job(done.tick, locks="one")
    with Scheduler() as scheduler:
        scheduler.launch(Job(release.wait, locks="one"))
        for _ in range(count):
            scheduler.launch(job)
        scheduler.launch(release.is_set).join()  # by now all before it wait for the lock
        began = time.time()
        release.set()
        return done.seconds_since(began) / count


def rows():
    rules = {"retry": Retry(attempts=3, delay=1), "timeout": 60, "locks": "one"}
    ruled, bare = (min(launches(10_000, **it) for _ in range(5)) * 1e6 for it in (rules, {}))
    yield Row("a job with retry, time-out and a lock", ruled, bare, "a bare task", "µs each", 0.5)
    many, few = (min(drain(count) for _ in range(5)) * 1e6 for count in (10_000, 1000))
    yield Row("10,000 runs drain from one lock", many, few, "1,000 runs", "µs each", 0.75)
