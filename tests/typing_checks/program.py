"""An application as mypy and pyright see it. It is never run.

Both report a `type: ignore` that hides nothing, so each one marks a mistake that they must catch.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, assert_type

from chainsched import (
    BoundJob,
    Entry,
    FileTaskCollector,
    Fork,
    Health,
    Holidays,
    Job,
    JobChain,
    ManualService,
    MemoryStore,
    MemoryTaskCollector,
    Node,
    Order,
    Period,
    PostgresStore,
    ProcessService,
    Retry,
    Run,
    RunTime,
    Scheduler,
    SchedulingPattern,
    SQLiteStore,
    Task,
    TaskContext,
    TaskExecutor,
    as_timetable,
    current_context,
    remote,
)
from chainsched.notify import MailServer
from chainsched.operations import Operations
from chainsched.types import (
    Dialect,
    LiveStatus,
    NodeMode,
    OrderStatus,
    Outcome,
    RunStatus,
    WhenHoliday,
)
from chainsched.web import Dashboard

scheduler = Scheduler(store=SQLiteStore("jobs.db"))


@dataclass
class Receipt:
    number: int


@scheduler.job
def add(a: int, b: int = 1) -> int:
    return a + b


@scheduler.job(retry=Retry(3), on_interrupt="rerun")
async def send(tenant: str, *, copies: int = 1) -> Receipt:
    return Receipt(copies)


@scheduler.job
def export(context: TaskContext, name: str) -> bytes:
    return name.encode()


@scheduler.job(timeout=5)
async def fetch(context: TaskContext, url: str) -> str:
    return url


@scheduler.job
def log(anything: object) -> None: ...


def step(context: TaskContext) -> int:
    return context.attempt


class Backup(Task):
    def execute(self, context: TaskContext) -> None: ...


def schedulers() -> None:
    Scheduler(store=MemoryStore(), service=ManualService())
    Scheduler(store=PostgresStore("dsn"), service=ProcessService(2))
    scheduler.schedule(timedelta(hours=1), Job(step, retry=Retry(3), window="22:00-06:00"))
    scheduler.schedule("* * * * *", add.bind(1), overlap="skip", misfire="all")
    scheduler.schedule("* * * * *", step, jitter="5")  # type: ignore[arg-type]
    assert_type(scheduler.orders.add(JobChain.of("chain", step)).wait(), Order)
    assert_type(scheduler.history.list(), list[Run])
    assert_type(current_context(), TaskContext)


def results() -> None:
    assert_type(add(1), int)
    assert_type(log.bind("a context would fit here too"), BoundJob[None])
    assert_type(add.bind(1, b=2), BoundJob[int])
    assert_type(scheduler.launch(add.bind(1), unique="a"), TaskExecutor[int])
    assert_type(scheduler.launch(add.bind(1)).result(), int)
    assert_type(scheduler.launch(add.bind(1)).run_again().result(), int)
    assert_type(scheduler.launch(send.bind("acme", copies=2)).result(), Receipt)
    assert_type(scheduler.launch(export.bind("a")).result(), bytes)
    assert_type(scheduler.launch(fetch.bind(url="a")).result(), str)
    assert_type(scheduler.launch(Job(step).bind()).result(), int)
    assert_type(scheduler.launch("add", args=[1]).result(), Any)
    assert_type(scheduler.executor("1").result(), Any)


async def awaited_results() -> None:
    assert_type(await send("acme"), Receipt)
    assert_type(await (await scheduler.alaunch(add.bind(1))), int)
    assert_type(await (await scheduler.alaunch(send.bind("acme"))), Receipt)
    assert_type(await (await scheduler.alaunch(export.bind("a"))), bytes)
    assert_type(await (await scheduler.alaunch(fetch.bind("a"))), str)


async def twins(order: Order, run: TaskExecutor[int]) -> None:
    assert_type(await scheduler.aschedule("@daily", add.bind(1), id="a"), str)
    assert_type(await scheduler.adeschedule("a"), None)
    assert_type(await scheduler.aget("a"), Entry)
    assert_type(await scheduler.afind_entries(by="next_run"), list[Entry])
    assert_type(await scheduler.aupcoming("a"), list[datetime])
    assert_type(await scheduler.arun_now("a"), TaskExecutor[Any])
    assert_type(await scheduler.aexecutor("1"), TaskExecutor[Any])
    assert_type(await scheduler.ahealth(), Health)
    assert_type(await scheduler.orders.aadd("chain", renew=True), Order)
    assert_type(await scheduler.orders.aadd_many("chain", [{}]), list[Order])
    assert_type(await scheduler.orders.alist(status="failed"), list[Order])
    assert_type(await scheduler.orders.acount(), int)
    assert_type(await scheduler.history.alist(outcome="failed"), list[Run])
    assert_type(await order.aretry(), Order)
    assert_type(await order.asteps(), list[Run])
    assert_type(await order, Order)
    assert_type(await run.arun_again(), TaskExecutor[int])
    await scheduler.aschedule("@daily", step, overlap="skp")  # type: ignore[arg-type]
    await scheduler.aget(1)  # type: ignore[arg-type]
    await scheduler.orders.aadd("chain", renw=True)  # type: ignore[call-arg]
    await scheduler.alaunch(add.bind(1), uniqe="a")  # type: ignore[call-overload]


def bare_annotations() -> tuple[list[Job], list[BoundJob], list[TaskExecutor]]:
    jobs: list[Job] = [add, send, export, Job(Backup())]
    return jobs, [jobs[0].bind(1), send.bind("a")], [scheduler.launch(add.bind(1))]


def wrong_arguments() -> None:
    add("1")  # type: ignore[arg-type]
    add.bind("1")  # type: ignore[arg-type]
    add.bind()  # type: ignore[call-arg]
    send.bind("acme", copys=2)  # type: ignore[call-arg]
    export.bind(1)  # type: ignore[call-overload]
    fetch.bind()  # type: ignore[call-overload]
    scheduler.launch(add.bind(1), args=[2])  # type: ignore[call-overload]


def wrong_rules() -> None:
    scheduler.job(retries=3)  # type: ignore[call-overload]
    scheduler.job(retry=3)  # type: ignore[call-overload]
    scheduler.job(on_interrupt="retry")  # type: ignore[call-overload]
    Job(step, on_interrupt="retry")  # type: ignore[arg-type]


def wrong_words() -> None:
    scheduler.schedule("@daily", step, overlap="skp")  # type: ignore[arg-type]
    scheduler.schedule("@daily", step, misfire="one")  # type: ignore[arg-type]
    scheduler.schedule("@daily", "chain", order={"titel": "a"})  # type: ignore[arg-type]
    scheduler.scheduled("@daily", overlap="skp")  # type: ignore[arg-type]
    scheduler.schedule_file("jobs", dialect="quartz")  # type: ignore[arg-type]
    scheduler.find_entries(by="name")  # type: ignore[arg-type]
    scheduler.set_node("chain", "state", "hold")  # type: ignore[arg-type]
    scheduler.steer_run("1", "kill")  # type: ignore[arg-type]
    scheduler.history.list(outcome="success")  # type: ignore[arg-type]
    scheduler.orders.list(status="done")  # type: ignore[arg-type]
    Scheduler(dialect="cron")  # type: ignore[arg-type]
    SchedulingPattern("@daily", dialect="cron")  # type: ignore[arg-type]
    as_timetable("@daily", "cron")  # type: ignore[arg-type]
    FileTaskCollector("jobs", dialect="cron")  # type: ignore[arg-type]
    MemoryTaskCollector(dialect="system")  # type: ignore[arg-type]
    MemoryTaskCollector().add("@daily", step, overlap="skp")  # type: ignore[arg-type]
    Holidays(when_holiday="skip")  # type: ignore[arg-type]
    Period(when_holiday="skip")  # type: ignore[arg-type]
    RunTime("08:00", when_holiday="skip")  # type: ignore[arg-type]
    as_timetable("@daily").with_holidays(when_holiday="skip")  # type: ignore[arg-type]
    Node("state", step, on_error="stop")  # type: ignore[arg-type]
    Fork("state", [step], on_failure="stop")  # type: ignore[arg-type]
    MailServer("localhost", security="ssl")  # type: ignore[arg-type]
    Operations(scheduler, "read")  # type: ignore[arg-type]
    remote.serve(scheduler, allowed_hosts={"localhost": "read"})  # type: ignore[arg-type]


def roles(dashboard: Dashboard) -> None:
    async def check(request: object) -> None: ...

    dashboard.for_django(lambda request: "read" if request.user.is_staff else None)
    dashboard.for_asgi(check)
    dashboard.for_django(check)  # type: ignore[arg-type]
    dashboard.for_flask(lambda request: "admin")  # type: ignore[arg-type, return-value]


def statuses(run: Run, order: Order, executor: TaskExecutor) -> list[bool]:
    assert_type(run.outcome, Outcome)
    assert_type(order.status, OrderStatus)
    assert_type(executor.status, RunStatus)
    assert_type(scheduler.history.running()[0].status, LiveStatus)
    assert_type(scheduler.node_modes("chain"), dict[str, NodeMode])
    assert_type(SchedulingPattern("@daily").dialect, Dialect)
    assert_type(Holidays().when_holiday, WhenHoliday)
    return [
        run.outcome == "succeeded",
        run.outcome == "success",  # type: ignore[comparison-overlap]
        order.status == "done",  # type: ignore[comparison-overlap]
        executor.status == "pending",  # type: ignore[comparison-overlap]
    ]
