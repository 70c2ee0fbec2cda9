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
from functools import partial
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


def own_fields(moment, number):
    """A second, minutes and hours that few others have, and whose next time is that moment."""
    minute, hour = moment.minute + 1 + number % 58, moment.hour + 1 + number // 58 % 22
    hours = f"{moment.hour},{hour % 24},{(moment.hour + 1 + number // 1276) % 24}"
    return moment.second, f"{moment.minute},{minute % 60}", hours


def burst_ours(count, recurring):
    done, due = Countdown(count), whole_second(1 + count / 10_000)
    with Scheduler(timezone=UTC) as scheduler:
        for number in range(count):
            pattern = "{} {} {} * * *".format(*own_fields(due, number))
            scheduler.schedule(pattern if recurring else due, done.tick)
        return done.seconds_since(due)


def burst_peer(count, recurring):
    done, due = Countdown(count), whole_second(1 + count / 2500)
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.start()
    for number in range(count):
        if recurring:
            second, minute, hour = own_fields(due, number)
            scheduler.add_job(done.tick, "cron", second=second, minute=minute, hour=hour)
        else:
            scheduler.add_job(done.tick, "date", run_date=due)
    try:
        return done.seconds_since(due)
    finally:
        scheduler.shutdown()


def whole_second(at_least):
    return (datetime.now(UTC) + timedelta(seconds=at_least + 1)).replace(microsecond=0)


def bursts(count=10_000):
    for recurring, kind in ((True, "entries, each on its own pattern,"), (False, "one-offs")):
        ours, peer = (
            count / min(side(count, recurring) for _ in range(3))
            for side in (burst_ours, burst_peer)
        )
        work, goal = f"{count:,} {kind} due at once", 8 if recurring else None
        yield Row(work, ours, peer, PEER, "runs/s", 5, True, goal)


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
        run = partial(subprocess.run, [sys.executable, "-c", code], env=env, check=True)
        return best_of(run, 15) * 1000

    bare = milliseconds("pass")
    ours = "from chainsched import Scheduler"
    peer = "from apscheduler.schedulers.background import BackgroundScheduler as Scheduler"
    costs = (milliseconds(code) - bare for code in (ours, peer))
    yield Row(f"`{ours}`", *costs, PEER, "ms", 1, goal=1.5)
    ours += "; it = Scheduler(); it.schedule('0 3 * * *', print); it.start(); it.stop()"
    peer += "; it = Scheduler(); it.add_job(print, 'cron', hour=3); it.start(); it.shutdown()"
    costs = (milliseconds(code) - bare for code in (ours, peer))
    yield Row("the same, and one entry, a start and a stop", *costs, PEER, "ms", 1)


def rows():
    for benchmark in (scheduling, bursts, lateness, simulation, idling, importing):
        yield from benchmark()
