"""Adding work from a request handler, and getting its result, against pgqueuer and DBOS."""

import asyncio
import multiprocessing
import statistics
import threading
import time

from benchmarks.fleet import asyncpg_pool, far_away, running
from benchmarks.harness import Row
from chainsched import ManualService, Middleware, PostgresStore, Scheduler

ROUND_TRIP = 0.002
_processes = multiprocessing.get_context("spawn")


def double(number: int) -> int:
    return 2 * number


def application(dsn):
    scheduler = Scheduler(store=PostgresStore(dsn))
    return scheduler, scheduler.job(double)


async def longest_stall(dsn, rate=1000, seconds=5):
    """How late a timer of one millisecond is at worst, in milliseconds."""
    scheduler, job = application(dsn)
    await asyncio.gather(*(scheduler.alaunch(job.bind(n)) for n in range(100)))
    longest, calls, began = 0, 0, time.perf_counter()
    async with asyncio.TaskGroup() as handlers:
        while (before := time.perf_counter()) < began + seconds:
            while calls < (before - began) * rate:
                handlers.create_task(scheduler.alaunch(job.bind(calls := calls + 1)))
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - before - 0.001)
    if time.perf_counter() > began + seconds + 0.1:
        raise RuntimeError("the calls did not keep up")
    return longest * 1000


async def calls_per_second(call, handlers, count):
    async def handle():
        for number in range(count // handlers):
            await call(number)

    began = time.perf_counter()
    await asyncio.gather(*(handle() for _ in range(handlers)))
    return count / (time.perf_counter() - began)


async def enqueueing(dsn, handlers, count):
    """pgqueuer has one connection for one handler, and else a pool as large as ours."""
    import asyncpg
    import pgqueuer

    scheduler, job = application(dsn)
    async with await asyncpg_pool(dsn) as pool:
        alone = pgqueuer.AsyncpgDriver(connection := await asyncpg.connect(dsn))
        queries = pgqueuer.Queries(alone if handlers == 1 else pgqueuer.AsyncpgPoolDriver(pool))
        await queries.install()
        sides = (
            lambda number: scheduler.alaunch(job.bind(number)),
            lambda number: queries.enqueue("double", b"%d" % number),
        )
        rounds = [[await calls_per_second(it, handlers, count) for it in sides] for _ in range(4)]
        await queries.uninstall()
        await connection.close()
    return map(max, zip(*rounds, strict=True))


def coroutines():
    with far_away(ROUND_TRIP) as dsn:
        stall = asyncio.run(longest_stall(dsn))
        work = "the loop's longest stall under 1,000 `alaunch` calls a second"
        yield Row(work, stall, 10, "the limit", "ms", 1)
        for handlers, count in ((1, 300), (4, 600), (50, 2000)):
            ours, peer = asyncio.run(enqueueing(dsn, handlers, count))
            work = f"`alaunch` from {handlers} handler{'s at once' * (handlers > 1)}"
            yield Row(work, ours, peer, "pgqueuer", "calls/s", 1, True)


def serve_ours(dsn, ready):
    with application(dsn)[0]:
        ready.set()
        threading.Event().wait()


def serve_dbos(dsn, ready):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": dsn, "log_level": "ERROR"})
    DBOS.workflow(name="double")(double)
    DBOS.launch()
    DBOS.register_queue("work", polling_interval_sec=0.01)
    ready.set()
    threading.Event().wait()


def median_wait(serve, dsn, connect, count=60):
    with running(serve, dsn, ready := _processes.Event()):
        if not ready.wait(60):
            raise RuntimeError(f"{serve.__name__} has not started")
        result_of, waits = connect(), []
        for number in range(count):
            time.sleep(0.013)
            began = time.perf_counter()
            assert result_of(number) == 2 * number
            waits.append((time.perf_counter() - began) * 1000)
    return statistics.median(waits)


def results():
    """DBOS polls each 10 ms, for work and for results, where its default is each second."""

    def ours():
        scheduler, job = application(dsn)
        return lambda number: scheduler.launch(job.bind(number)).result()

    def dbos():
        from dbos import DBOSClient

        client = DBOSClient(system_database_url=dsn)
        options = {"queue_name": "work", "workflow_name": "double"}
        return lambda number: client.enqueue(options, number).get_result(polling_interval_sec=0.01)

    with far_away(ROUND_TRIP) as dsn:
        waits = median_wait(serve_ours, dsn, ours), median_wait(serve_dbos, dsn, dbos)
    yield Row("from a launch to its result in another process", *waits, "DBOS", "ms", 2)


def middleware(count=10_000):
    def microseconds(*middleware):
        scheduler = Scheduler(service=ManualService(), middleware=middleware)
        began = time.perf_counter()
        for _ in range(count):
            scheduler.launch(dict)
        assert scheduler.run_pending() == count
        return (time.perf_counter() - began) / count * 1e6

    rounds = [(microseconds(), microseconds(Middleware())) for _ in range(5)]
    without, with_one = map(min, zip(*rounds, strict=True))
    yield Row("a launch with no middleware", without, with_one, "with an empty one", "µs each", 1)


def rows():
    for benchmark in (coroutines, results, middleware):
        yield from benchmark()
