"""The application that the tests run in several processes.

As a script, it evaluates each line of its input, and answers with a line of JSON.
"""

import ctypes
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from queue import SimpleQueue

import chainsched
from chainsched import (
    End,
    FileOrderSource,
    FileSink,
    Fork,
    Job,
    JobChain,
    Limit,
    Lock,
    Node,
    Rate,
    Scheduler,
    StoreError,
    ThreadPoolService,
    Wait,
)

WINDOWS = sys.platform == "win32"
WORKERS = 4
TENANT_LIMIT = Limit(2, key="tenant")
TENANT_RATE = Rate(4, per=0.25, key="tenant")
TOTAL_RATE = Rate(8, per=0.25)
SIGNALS = (("item", "a"), ("item", "b"), ("go", None))


def store_at(target, **options):
    kinds = {"postgresql": "PostgresStore", "mysql": "MySQLStore"}
    return getattr(chainsched, kinds.get(target.partition(":")[0], "SQLiteStore"))(
        target, **options
    )


@contextmanager
def _turn_to_append(folder):
    """On Windows appending is a seek and a write, between which another process may write."""
    if not WINDOWS:
        yield
        return
    kernel, forever = ctypes.windll.kernel32, -1
    mutex = kernel.CreateMutexW(None, False, f"chainsched-journal-{folder.name}")
    kernel.WaitForSingleObject(mutex, forever)
    try:
        yield
    finally:
        kernel.ReleaseMutex(mutex)
        kernel.CloseHandle(mutex)


class Desk:
    """A folder in which tasks write down what they do, and wait for the test's word."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._journal = self.folder / "journal"
        self._journal.touch()

    def note(self, event, **details):
        line = json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n"
        with _turn_to_append(self.folder), open(self._journal, "ab", buffering=0) as file:
            file.write(b"\n" + line.encode())  # on a new line, even if a kill cut the last short

    def events(self, *kinds, **wanted):
        found = []
        for line in filter(None, self._journal.read_text().split("\n")):
            with suppress(ValueError):
                found.append(json.loads(line))
        return [it for it in found if it["event"] in kinds and wanted.items() <= it.items()]

    def follow(self, until):
        """Yield each event as it is written down, until that name is released."""
        with open(self._journal) as file:
            text = ""
            while (more := file.read()) or not self.is_released(until):
                lines = (text + more).split("\n")
                text = "" if lines[-1].endswith("}") else lines.pop()
                for line in lines:
                    with suppress(ValueError):
                        yield json.loads(line)
                if not more:
                    time.sleep(0.001)

    def release(self, name="all"):
        (self.folder / f"release-{name}").touch()

    def is_released(self, *names):
        return any((self.folder / f"release-{name}").exists() for name in ("all", *names))


def hold_the_gil(seconds):
    if WINDOWS:
        ctypes.PyDLL("kernel32").Sleep(1000 * seconds)
    else:
        ctypes.PyDLL(None).sleep(seconds)


def definitions(desk):
    def begin(context, **details):
        order = context.order and context.order.id
        desk.note("begin", key=context.key, order=order, **details)
        return order

    def step(context):
        """Add a mark that no other attempt has, so that the payload shows which ones counted."""
        marks = [*(context.payload or []), os.urandom(4).hex()]
        begin(context, marks=marks)
        time.sleep(context.params.get("seconds", 0))
        return marks

    def hold(context):
        order = begin(context)
        context.report(0.5, "holding")
        context.log.info("held by %d", os.getpid())
        try:
            while not desk.is_released(order, os.getpid()):
                time.sleep(0.01)
                if not context.params.get("deaf"):
                    context.checkpoint()
        finally:
            desk.note("end", order=order, stopped=context.is_stopped)
        return os.getpid()

    def die(context):
        begin(context)
        time.sleep(0.05)  # for the neighbours to get going
        os.kill(os.getpid(), signal.SIGTERM if WINDOWS else signal.SIGKILL)

    def tick(context, label=None):
        desk.note("tick", due=context.due.timestamp(), label=label)

    def read(context):
        desk.note("file", name=Path(context.params["scheduler_file_path"]).name)

    def stall(context, seconds):
        begin(context)
        connections = getattr(context.scheduler.store, "_connections", None)
        with getattr(connections, "_writing", nullcontext()):  # not within a write of SQLite
            hold_the_gil(seconds)
        desk.note("end")

    def limited(limit):
        def work(context):
            desk.note("begin", limit=limit, key=context.key)
            try:
                context.sleep(0.01)
            finally:
                desk.note("end", limit=limit)
            payload = context.payload
            return [*payload, limit] if isinstance(payload, list) else payload + 1

        return work

    def occupy(context, limit, **details):
        desk.note("begin", limit=limit, **details)
        try:
            context.sleep(0.03)
        finally:
            desk.note("end", limit=limit, **details)

    def call(context):
        occupy(context, context.params["tenant"], order=context.order.id)

    def daily(context):
        occupy(context, "backfill", date=str(context.date))

    def look_at_leader(context):
        return context.scheduler.orders.get("hooked", context.order.id).status

    def holding(name, max_orders=None, **rules):
        nodes = [Node("hold", Job(hold, name=f"{name}-hold", **rules)), Node("after", lambda: None)]
        return JobChain(name, nodes, max_orders=max_orders)

    source = FileOrderSource(desk.folder / "incoming", interval=0.05, settle=0.05)
    inbox = [Node("read", read), FileSink("done", move_to=desk.folder / "archive")]
    hooked = [
        Node("call", Job(call, name="call", limits=[TENANT_LIMIT, TENANT_RATE, TOTAL_RATE])),
        Wait("first", signal="item", into="first"),
        Wait("second", signal="item", into="second"),
        Fork(
            "fork",
            each=JobChain.of("ear", Wait("go", signal="go", into="said")),
            over="ears",
            into="ears",
        ),
        Wait("third", signal="item", timeout=0.05, timeout_state="done"),
        End("one too many", ok=False),
        End("done"),
    ]
    items = [
        JobChain("hooked", hooked),
        JobChain.of("follower", Wait("leader", orders=[("hooked", "{id}")]), look_at_leader),
        JobChain("three", [Node(state, step) for state in "abc"]),
        JobChain.of("deadly", die),
        JobChain("inbox", inbox, sources=[source]),
        JobChain(
            "mixed",
            [
                Fork("fork", each=Job(limited("pool"), name="pool", locks=Lock.shared("pool", 2))),
                Node("few", Job(limited("few"), name="few-at-once", max_instances=3)),
                Node("alone", Job(limited("alone"), name="alone", locks="alone")),
            ],
            max_orders=8,
        ),
        Job(stall, name="stall", locks="the lock"),
        holding("held"),
        holding("exclusive", locks="the lock"),
        holding("shared", locks=Lock.shared("the pool", limit=2)),
        holding("instances", max_instances=2),
        holding("few", max_orders=2),
        *(Job(task, name=task.__name__) for task in (hold, die, tick, daily)),
    ]
    return {item.name: item for item in items}


def build(store, desk, knows, workers=WORKERS):
    scheduler = Scheduler(store=store, timezone="UTC", service=ThreadPoolService(workers))
    scheduler.register(*map(definitions(desk).get, knows))
    return scheduler


def feed(scheduler, desk):
    """Add orders until the test says that it has enough, and write down each that was accepted."""

    def add():
        pauses = random.Random(0)
        for number in count():
            if desk.is_released("feeders"):
                break
            id, params = f"{os.getpid()}-{number}", {"seconds": pauses.choice([0, 0.002, 0.03])}
            try:
                scheduler.orders.add("three", id=id, params=params)
                desk.note("accepted", order=id)
            except StoreError as error:
                desk.note("refused", order=id, error=str(error))
            time.sleep(0.015)
        desk.note("fed")

    threading.Thread(target=add, daemon=True).start()


def send_signals(scheduler, desk):
    """Signal each hooked order once: when it is added, or just as it leaves the step before."""

    def send():
        done, pauses = set(), random.Random(os.getpid())
        for event in desk.follow(until="senders"):
            id = event.get("order")
            if id and id not in done and (event["event"] == "end" or event.get("is_early")):
                done.add(id)
                order = scheduler.orders.get("hooked", id)
                for name, its_id in SIGNALS:
                    data = [id, its_id, os.getpid()]
                    is_new = order.signal(name, data, id=its_id).is_new
                    desk.note("signal", data=data, is_new=is_new)
                    time.sleep(pauses.uniform(0, 0.004))
                scheduler.orders.add("follower", id=id)
        desk.note("sent")

    threading.Thread(target=send, daemon=True).start()


def try_to(function, *args):
    with suppress(StoreError):
        function(*args)


def limit_file_size(size=-1):
    """Have writes past so many bytes of any file fail, as on a full disk."""
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))


def in_a_fork(function):
    """Call the function in a forked child, and return whether it gave something true."""
    if (pid := os.fork()) == 0:
        try:
            os._exit(not function())
        finally:
            traceback.print_exc()
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


def shorten_lock_waits(seconds):
    chainsched.stores.base.PATIENCE = seconds


class Open:
    """A transaction that stays open, on a thread of its own, until the test ends it."""

    class RolledBack(Exception):
        pass

    def __init__(self, store, write=True, member=None):
        ledgers, self._verdicts = SimpleQueue(), SimpleQueue()

        def hold(ledger):
            ledgers.put(ledger)
            if self._verdicts.get() != "commit":
                raise self.RolledBack

        self._thread = ThreadPoolExecutor(1)
        call = (store.write, hold, member) if write else (store.read, hold)
        self._ending = self._thread.submit(*call)
        self._ending.add_done_callback(lambda _: ledgers.put(None))
        self.ledger = ledgers.get() or self._ending.result()

    def commit(self):
        self._verdicts.put("commit")
        self._ending.result()

    def close(self):
        self._verdicts.put("roll back")
        self._thread.shutdown()


def main(target, folder, options):
    options, desk = json.loads(options), Desk(folder)
    knows, workers = options.pop("knows"), options.pop("workers", WORKERS)
    store = store_at(target, **options)
    names = {**globals(), "desk": desk, "store": store, "tasks": definitions(desk)}
    names["scheduler"] = build(store, desk, knows, workers)
    for line in sys.stdin:
        try:
            answer = {"value": eval(line, names)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer, default=str), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
