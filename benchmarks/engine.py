"""Scheduling, bursts, lateness, simulation and idling, against APScheduler 3."""

import gc
import itertools
import logging
import os
import statistics
import subprocess
import sys
import threading
import time
import tracemalloc
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger

from benchmarks.harness import Countdown, Row, best_of
from chainsched import Scheduler
from chainsched.testing import simulate

BERLIN = ZoneInfo("Europe/Berlin")
PEER = "APScheduler"

logging.getLogger("apscheduler").setLevel(logging.ERROR)


def nothing():
    pass


def different_patterns(count):
    """Patterns that do not fall due while they are being measured."""
    month = (datetime.now(UTC).month + 5) % 12 + 1
    fields = itertools.product(range(1, 29), (month, month % 12 + 1), range(24), range(60))
    return [f"{m} {h} {d} {mo} *" for d, mo, h, m in itertools.islice(fields, count)]


def schedule_ours(patterns, measure):
    with Scheduler(timezone=BERLIN) as scheduler:
        return measure(lambda: [scheduler.schedule(text, nothing) and None for text in patterns])


def schedule_peer(patterns, measure):
    scheduler = BackgroundScheduler(timezone=BERLIN)
    scheduler.start()

    def add():
        for text in patterns:
            scheduler.add_job(nothing, CronTrigger.from_crontab(text, BERLIN))

    try:
        return measure(add)
    finally:
        scheduler.shutdown()


def bytes_kept(function):
    tracemalloc.start()
    function()
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return kept


def scheduling(count=50_000):
    patterns, sides = different_patterns(count), (schedule_ours, schedule_peer)
    ours, peer = (side(patterns, lambda f: best_of(f, 1)) / count * 1e6 for side in sides)
    yield Row(f"schedule() {count:,} different patterns", ours, peer, PEER, "µs each", 5)
    ours, peer = (side(patterns, bytes_kept) / count for side in sides)
    yield Row("memory of those entries", ours, peer, PEER, "bytes each", 3)


def at_second(moment):
    return f"{moment.second} {moment.minute} {moment.hour} * * *"


def burst_ours(count, recurring):
    done, due = Countdown(count), whole_second(1 + count / 40_000)
    with Scheduler(timezone=UTC) as scheduler:
        for _ in range(count):
            scheduler.schedule(at_second(due) if recurring else due, done.tick)
        return done.seconds_since(due)


def burst_peer(count, recurring):
    done, due = Countdown(count), whole_second(1 + count / 5000)
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    daily = CronTrigger(hour=due.hour, minute=due.minute, second=due.second, timezone=UTC)
    scheduler.start()
    for _ in range(count):
        if recurring:
            scheduler.add_job(done.tick, daily)
        else:
            scheduler.add_job(done.tick, "date", run_date=due)
    try:
        return done.seconds_since(due)
    finally:
        scheduler.shutdown()


def whole_second(at_least):
    return (datetime.now(UTC) + timedelta(seconds=at_least + 1)).replace(microsecond=0)


def bursts(count=10_000):
    for recurring, kind in ((True, "recurring"), (False, "one-off")):
        ours, peer = (
            count / min(side(count, recurring) for _ in range(3))
            for side in (burst_ours, burst_peer)
        )
        yield Row(f"{count:,} {kind} entries due at once", ours, peer, PEER, "runs/s", 5, True)


def lateness(count=400):
    """The two take turns within one stretch of time, so both meet the same noise."""
    late, done = {"ours": [], "peer": []}, threading.Event()

    def note(side, due):
        late[side].append((time.time() - due.timestamp()) * 1000)
        if len(late["peer"]) == count:
            done.set()

    peer, first = BackgroundScheduler(timezone=UTC), whole_second(0.5)
    peer.start()
    with Scheduler(timezone=UTC) as ours:
        for number in range(count):
            due = first + timedelta(milliseconds=20 * number)
            ours.schedule(due, note, args=("ours", due))
            due += timedelta(milliseconds=10)
            peer.add_job(note, "date", run_date=due, args=("peer", due))
        done.wait(60)
    peer.shutdown()
    for name, index in (("median", 49), ("99th percentile", 98)):
        ours, peer = (statistics.quantiles(late[side], n=100)[index] for side in late)
        yield Row(f"lateness of a start, {name}", ours, peer, PEER, "ms", 1)


def simulation(minutes=31 * 24 * 60):
    start = datetime(2027, 3, 1, tzinfo=BERLIN)

    def ours():
        scheduler = Scheduler(timezone=BERLIN)
        scheduler.schedule("* * * * *", nothing)
        with simulate(scheduler, start) as sim:
            sim.advance(minutes=minutes)

    def peer():
        trigger, moment = CronTrigger.from_crontab("* * * * *", BERLIN), start
        for _ in range(minutes):
            moment = trigger.get_next_fire_time(moment, moment + timedelta(seconds=1))

    ours, peer = (best_of(side) / minutes * 1e6 for side in (ours, peer))
    yield Row("simulating an every-minute entry", ours, peer, f"{PEER} listing", "µs each", 1)


def idling(count=100_000, seconds=10):
    with Scheduler(timezone=BERLIN) as scheduler:
        for text in itertools.islice(itertools.cycle(different_patterns(count)), count):
            scheduler.schedule(text, nothing)
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(seconds)
        used = (time.process_time() - before) / seconds * 100
    yield Row(f"idle with {count:,} entries", used, 0.1, "the limit", "% of a core", 1)


def importing():
    def milliseconds(code):
        # With bytecode cached, as it is in an installed package.
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return best_of(lambda: subprocess.run([sys.executable, "-c", code], env=env), 15) * 1000

    bare = milliseconds("pass")
    peer = milliseconds("import apscheduler.schedulers.background") - bare
    for code, target in (("import chainsched", 2), ("from chainsched import Scheduler", 1)):
        yield Row(f"`{code}`", max(milliseconds(code) - bare, 0.1), peer, PEER, "ms", target)


def rows():
    for benchmark in (scheduling, bursts, lateness, simulation, idling, importing):
        yield from benchmark()
