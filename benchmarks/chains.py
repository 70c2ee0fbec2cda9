"""Orders in memory, against huey's in-memory pipelines."""

import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from huey import MemoryHuey
from huey.consumer import Consumer

from benchmarks.harness import Countdown, Row
from chainsched import FileOrderSource, FileSink, JobChain, Node, Scheduler

logging.getLogger("huey").setLevel(logging.ERROR)


def first():
    pass


def second():
    pass


def call_often(call, count, threads):
    def share():
        for _ in range(count // threads):
            call()

    if threads == 1:
        return share()
    with ThreadPoolExecutor(threads) as pool:
        return [it.result() for it in [pool.submit(share) for _ in range(threads)]]


def orders_per_second(count, store=None, threads=1):
    """From the first `add` to the last step."""
    done = Countdown(count)
    scheduler = Scheduler(store=store)
    scheduler.register(JobChain.of("line", first, second, done.tick))
    with scheduler:
        began = time.time()
        call_often(partial(scheduler.orders.add, "line"), count, threads)
        return count / done.seconds_since(began)


def backlog_step(count):
    """Seconds for each step while so many orders wait for a worker."""
    done = Countdown(count)
    scheduler = Scheduler()
    scheduler.register(JobChain.of("line", first, second, done.tick))
    scheduler.orders.add_many("line", [{}] * count)
    began = time.time()
    with scheduler:
        return done.seconds_since(began) / count / 3


def pipelines_per_second(huey, count, workers, threads=1):
    done = Countdown(count)
    one, two, three = (huey.task(name=str(n))(f) for n, f in enumerate((first, second, done.tick)))
    consumer = Consumer(huey, workers=workers, initial_delay=0.001, max_delay=0.001, periodic=False)
    consumer._set_signal_handlers = lambda: None
    consumer.start()
    began = time.time()
    call_often(lambda: huey.enqueue(one.s().then(two).then(three)), count, threads)
    try:
        return count / done.seconds_since(began)
    finally:
        consumer.stop(graceful=True)


def drop_folder(count):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, f"{number}.csv").touch()
        done = Countdown(count)
        source = FileOrderSource(folder, settle=0.01, interval=0.02 + count / 20_000)
        nodes = [Node("read", done.tick), FileSink("done", remove=True)]
        scheduler = Scheduler()
        scheduler.register(JobChain("inbox", nodes, sources=[source]))
        began = time.time()
        with scheduler:
            return (done.seconds_since(began) - source.interval) / count


def throughput(count=10_000):
    ours = max(orders_per_second(count) for _ in range(5)) * 3
    peer = max(pipelines_per_second(MemoryHuey(), count, n) for n in (1, 1, 4, 4)) * 3
    yield Row("three-step orders in memory", ours, peer, "huey", "steps/s", 2, True)


def scaling():
    many, few = (min(backlog_step(n) for _ in range(3)) * 1e6 for n in (100_000, 1000))
    yield Row("a step with 100,000 orders waiting", many, few, "with 1,000", "µs", 0.75)
    many, few = (min(drop_folder(n) for _ in range(3)) * 1e6 for n in (10_000, 1000))
    yield Row("a drop folder of 10,000 files", many, few, "1,000 files", "µs each", 0.75)


def rows():
    yield from throughput()
    yield from scaling()
