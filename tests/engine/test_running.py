"""Real threads and the real clock."""

import asyncio
import subprocess
import sys
import textwrap
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from queue import SimpleQueue

import pytest
from platforms import needs_fork, posix_only
from watching import WAIT, Recorder, boom, eventually, flaky, nothing

from chainsched import (
    Clock,
    Job,
    JobChain,
    ManualService,
    Retry,
    RunError,
    Scheduler,
    SchedulerListener,
    Task,
    TaskExecutorListener,
    ThreadPoolService,
)


@pytest.fixture
def scheduler():
    with Scheduler() as started:
        yield started


def run_program(code):
    # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
    ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", ctrl_c + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


class Greeter(Task):
    def execute(self, ctx):
        return ctx.attempt

    def method(self, name, context):
        return name, context.attempt

    async def __call__(self):
        return "called"


async def double(number):
    return 2 * number


def test_every_kind_of_callable_is_a_task(scheduler):
    def result(task, *args):
        return scheduler.launch(task, args=args).result(WAIT)

    assert result(Greeter()) == 1
    assert result(Greeter().method, "you") == ("you", 1)
    assert result(Greeter().__call__) == "called"
    assert result(partial(double, 4)) == 8
    assert result(lambda: double(5)) == 10
    assert result(lambda context, x: (x, context.attempt), "x") == ("x", 1)
    assert result(len, "abc") == 3


def test_two_thousand_entries_due_at_once_all_run(scheduler):
    due = datetime.now(UTC) + timedelta(seconds=0.3)
    for _ in range(2000):
        scheduler.schedule(due, time.sleep, args=(0.02,))
    eventually(lambda: not scheduler.count_entries())
    assert [run.outcome for run in scheduler.history.list(limit=None)] == ["succeeded"] * 2000


def test_a_suspend_is_noticed_without_being_told():
    class Suspendable(Clock):
        slept = 0

        def now(self):
            return super().now() + self.slept

    clock, ran = Suspendable(), threading.Event()
    with Scheduler(clock=clock) as scheduler:
        scheduler.schedule(timedelta(hours=1), ran.set)
        scheduler.launch(nothing).join()
        clock.slept = 7200
        assert ran.wait(5)


def test_pause_resume_stop_and_progress(scheduler):
    events, at_checkpoint, go = [], threading.Event(), threading.Event()

    class Watcher(TaskExecutorListener):
        def __getattribute__(self, name):
            return lambda executor, *details: events.append((name, *map(str, details[:1])))

    def task(context):
        go.wait()
        context.report(0.5, "half")
        at_checkpoint.set()
        context.checkpoint()
        context.sleep(1000)

    executor = scheduler.launch(task)
    executor.add_listener(Watcher())
    eventually(lambda: executor.status == "running")
    executor.pause()
    go.set()
    at_checkpoint.wait()
    assert (executor.status, executor.completeness, executor.message) == ("paused", 0.5, "half")
    assert scheduler.executors == [executor]
    executor.resume()
    executor.stop()
    with pytest.raises(RunError, match="stopped by request"):
        executor.result(WAIT)
    assert [event[0].removeprefix("execution_") for event in events] == [
        "pausing",
        "completeness_changed",
        "message_changed",
        "resuming",
        "stopping",
        "terminated",
    ]


def test_a_thread_that_ignores_its_time_out_keeps_its_lock(scheduler):
    release = threading.Event()
    stubborn = scheduler.launch(Job(release.wait, timeout=0.05, locks="a"))
    behind = scheduler.launch(Job(nothing, locks="a"))
    eventually(lambda: stubborn.status == "stopping")
    assert behind.status == "waiting"
    release.set()
    assert behind.join(WAIT) and stubborn.status == "timed_out"


def test_nothing_that_user_code_raises_stops_scheduling_or_keeps_a_slot():
    class Hostile(SchedulerListener):
        def task_launching(self, executor):
            sys.exit(1)

        task_succeeded = scheduler_error = task_launching

    async def exits():
        sys.exit(3)

    with Scheduler(service=ThreadPoolService(1)) as scheduler:
        scheduler.add_listener(Hostile())
        scheduler.add_listener(recorder := Recorder())
        for task in (sys.exit, exits):
            with pytest.raises(RuntimeError, match="SystemExit"):
                scheduler.launch(Job(task, name="x", max_instances=1)).result(WAIT)
        assert scheduler.launch(Job(double, name="x", max_instances=1), args=(1,)).result(WAIT) == 2
    assert recorder.events[-1] == "succeeded"
    assert "chainsched-launcher" not in recorder.threads


def test_a_worker_that_waits_does_not_count():
    def depth(context, n):
        return n and 1 + context.scheduler.launch(depth, args=(n - 1,)).result()

    with Scheduler(service=ThreadPoolService(1)) as scheduler:
        assert scheduler.launch(depth, args=(5,)).result(WAIT) == 5


def test_stop_leaves_unstarted_work_for_the_next_start():
    scheduler, began = Scheduler(service=ThreadPoolService(1)), threading.Event()
    scheduler.start()
    running = scheduler.launch(lambda context: began.set() or context.sleep(1000))
    waiting = scheduler.launch(nothing)
    began.wait()
    assert scheduler.stop() and scheduler.stop() and not scheduler.is_started
    assert (running.status, waiting.status) == ("failed", "waiting")
    with pytest.raises(RuntimeError, match="not running"):
        waiting.join()
    with scheduler:
        assert waiting.join(WAIT) and waiting.status == "succeeded"


def test_a_step_that_shutdown_stops_runs_again_and_has_not_failed(store):
    began, keys = threading.Event(), []

    def step(context):
        keys.append(context.key)
        began.set()
        while len(keys) == 1 and not context.is_stopped:
            time.sleep(0.001)

    scheduler = Scheduler(store=store)
    order = scheduler.orders.add(JobChain.of("chain", step))
    with scheduler:
        began.wait()
    assert order.refresh().status == "waiting"
    with scheduler:
        assert order.wait(WAIT).status == "succeeded"
    assert keys[0] == keys[1]


def test_stop_with_a_time_out_gives_up_on_a_stubborn_thread(scheduler):
    release = threading.Event()
    executor = scheduler.launch(lambda context: context.report(0) or release.wait())
    eventually(lambda: executor.completeness == 0)
    assert scheduler.stop(timeout=0.05) is False
    release.set()
    assert scheduler.stop() and executor.status == "succeeded"


def test_stop_from_a_task_only_asks(scheduler):
    assert scheduler.launch(scheduler.stop).result(WAIT) is False
    assert not scheduler.is_started


def test_coroutines_use_the_applications_loop_and_hold_no_worker():
    async def main():
        barrier = asyncio.Barrier(100)

        async def task():
            await barrier.wait()
            return asyncio.get_running_loop()

        async with Scheduler(service=ThreadPoolService(1)) as scheduler:
            executors = [scheduler.launch(task) for _ in range(100)]
            with pytest.raises(RuntimeError, match="await it instead"):
                executors[0].result()
            assert set(await asyncio.gather(*executors)) == {asyncio.get_running_loop()}
            assert (await scheduler.orders.add(JobChain.of("c", partial(double, 2)))).payload == 4

    asyncio.run(main())


@pytest.mark.parametrize("awaited", [True, False])
def test_stopping_on_the_loop_cancels_coroutines(awaited):
    async def main():
        began = asyncio.Event()

        async def forever():
            began.set()
            await asyncio.Event().wait()

        scheduler = Scheduler()
        scheduler.start()
        executor = scheduler.launch(forever)
        await began.wait()
        await scheduler.astop(grace=0.01) if awaited else scheduler.stop()
        with pytest.raises(RunError, match="stopped"):
            await executor

    asyncio.run(main())


def test_a_manual_service_runs_everything_on_the_hosts_thread(store):
    here, seen = threading.current_thread().name, []

    async def coroutine():
        seen.append(threading.current_thread().name)

    with Scheduler(service=ManualService(), store=store) as scheduler:
        scheduler.add_listener(recorder := Recorder())
        scheduler.launch(coroutine)
        scheduler.launch(boom)
        assert scheduler.launch(Job(flaky(1), retry=Retry(2, delay=0.01))).result(WAIT) == 2
        assert seen == []
        assert scheduler.run_pending() == 2
    assert {*seen, *recorder.threads} == {here}


def test_active_timers_resume_delayed_work_only():
    with Scheduler(service=ManualService(active_timers=True)) as scheduler:
        ran = threading.Event()
        untimed = scheduler.launch(nothing)
        scheduler.launch(ran.set, at=scheduler.now() + timedelta(seconds=0.02))
        assert ran.wait(WAIT) and untimed.status == "waiting"


def test_a_service_that_a_user_wrote():
    class OneThread:
        def __init__(self):
            self.queue = SimpleQueue()
            self.submit = self.queue.put
            threading.Thread(target=self.serve, name="mine").start()

        def serve(self):
            for work in iter(self.queue.get, None):
                work()

        def cancel(self, work):
            return False

        def free_capacity(self, busy):
            return 1 - busy

        def shutdown(self):
            self.queue.put(None)

    with Scheduler(service=OneThread()) as scheduler:
        executors = [scheduler.launch(lambda: threading.current_thread().name) for _ in range(20)]
        assert {executor.result(WAIT) for executor in executors} == {"mine"}


def test_a_failure_is_visible_when_logging_was_never_configured():
    done = run_program("""
        from chainsched import Scheduler
        with Scheduler() as scheduler:
            scheduler.launch(lambda: 1 / 0).join()
    """)
    assert "Traceback" in done.stderr and "ZeroDivisionError" in done.stderr


def test_runs_go_on_after_the_main_thread_has_ended():
    done = run_program("""
        import threading
        from chainsched import Scheduler
        scheduler = Scheduler()
        scheduler.start()
        def later():
            threading.main_thread().join()
            print(scheduler.launch(lambda: "ran").result(20))
        threading.Thread(target=later).start()
    """)
    assert (done.stdout, done.stderr) == ("ran\n", "")


def test_at_exit_running_tasks_are_stopped():
    done = run_program("""
        import threading
        from chainsched import Scheduler
        began = threading.Event()
        def task(context):
            try:
                began.set()
                context.sleep(1000)
            finally:
                print("cleaned up")
        scheduler = Scheduler()
        scheduler.start()
        scheduler.launch(task)
        began.wait()
    """)
    assert (done.stdout, done.returncode) == ("cleaned up\n", 0)


@needs_fork
def test_a_forked_child_is_not_started_and_can_be():
    done = run_program("""
        import os
        from chainsched import Scheduler
        with Scheduler() as scheduler:
            scheduler.launch(int).join()
            if (pid := os.fork()) == 0:
                print(scheduler.is_started)
                with scheduler:
                    print(scheduler.launch(os.getpid).result(20) == os.getpid(), flush=True)
                os._exit(0)
            os.waitpid(pid, 0)
    """)
    assert done.stdout == "False\nTrue\n"


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_run_forever_ends_on_a_signal(name):
    done = run_program(f"""
        import os, signal, sys
        from chainsched import Scheduler
        scheduler = Scheduler()
        def send():
            if sys.platform == "win32":  # where `kill` does just that
                signal.raise_signal(signal.{name})
            else:
                os.kill(os.getpid(), signal.{name})
        scheduler.schedule("@reboot", send)
        scheduler.run_forever()
        print("stopped")
    """)
    assert (done.stdout, done.returncode) == ("stopped\n", 0)


def test_run_forever_ends_cleanly_on_a_ctrl_c_during_its_start():
    done = run_program("""
        import signal
        from chainsched import Scheduler, ThreadPoolService
        class Interrupted(ThreadPoolService):
            def start(self):
                signal.raise_signal(signal.SIGINT)
        scheduler, before = Scheduler(service=Interrupted()), signal.getsignal(signal.SIGINT)
        scheduler.run_forever()
        print(scheduler.is_started, signal.getsignal(signal.SIGINT) == before)
    """)
    assert (done.stdout, done.returncode) == ("False True\n", 0)


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: None"])
def test_run_forever_leaves_ctrl_c_to_a_program_that_has_taken_it(handler):
    done = run_program(f"""
        import signal
        from chainsched import Scheduler, ThreadPoolService
        signal.signal(signal.SIGINT, handler := {handler})
        class Looking(ThreadPoolService):
            def start(self):
                print(signal.getsignal(signal.SIGINT) is handler)
                super().start()
        scheduler = Scheduler(service=Looking())
        scheduler.schedule("@reboot", lambda: scheduler.stop(wait=False))
        scheduler.run_forever()
    """)
    assert (done.stdout, done.returncode) == ("True\n", 0)


def test_a_second_ctrl_c_does_not_wait_for_the_start():
    done = run_program("""
        import signal
        from chainsched import Scheduler, ThreadPoolService
        class Stuck(ThreadPoolService):
            def start(self):
                signal.raise_signal(signal.SIGINT)
                signal.raise_signal(signal.SIGINT)
                print("waited")
        scheduler = Scheduler(service=Stuck())
        scheduler.run_forever()
        print(scheduler.is_started)
    """)
    assert (done.stdout, done.returncode) == ("False\n", 0)


def test_a_wait_may_be_longer_than_the_systems_longest():
    with Scheduler() as scheduler:
        began = threading.Event()
        run = scheduler.launch(lambda context: (began.set(), context.sleep(100 * 86400)))
        assert began.wait(WAIT) and not run.join(0.1)
        threading.Timer(0.1, run.stop).start()
        assert run.join(100 * 86400) and run.status == "stopped"


def test_importing_loads_no_driver_and_no_asyncio():
    done = run_program("""
        import sys
        from chainsched import Scheduler
        print({"asyncio", "sqlite3", "psycopg", "croniter", "subprocess"} & set(sys.modules))
    """)
    assert done.stdout == "set()\n"


def test_a_stop_that_arrives_during_start_wins():
    class StopsMeanwhile(ThreadPoolService):
        def start(self):
            if not stops:
                stops.append(scheduler.stop())

    stops, scheduler = [], Scheduler(service=StopsMeanwhile())
    scheduler.start()
    assert not scheduler.is_started
    with scheduler:
        assert scheduler.launch(int).result(WAIT) == 0


def test_a_thread_that_waits_for_a_coroutine_cannot_deadlock_the_loop():
    async def main():
        began = asyncio.Event()

        async def forever():
            began.set()
            await asyncio.Event().wait()

        with Scheduler() as scheduler:
            wrapped = scheduler.launch(lambda: forever())
            parent = scheduler.launch(lambda: scheduler.launch(forever).result())
            await began.wait()
            for executor in (wrapped, parent):
                with pytest.raises(RuntimeError, match="await it instead"):
                    executor.join()

    asyncio.run(main())


def test_an_exit_in_a_spawned_coroutine_does_not_end_the_private_loop(scheduler):
    async def leave():
        sys.exit()

    async def parent():
        await asyncio.gather(leave())

    assert scheduler.launch(parent).join(WAIT)
    assert scheduler.launch(double, args=(2,)).result(WAIT) == 4


def test_listeners_that_wait_for_coroutines_do_not_use_up_their_threads(scheduler):
    class Alerts(SchedulerListener):
        def task_failed(self, executor, error):
            scheduler.launch(double, args=(1,)).join()

    scheduler.add_listener(Alerts())
    assert all(executor.join(WAIT) for executor in [scheduler.launch(boom) for _ in range(100)])


def test_a_launch_that_a_shutdown_catches_before_it_begins_runs_at_the_next_start():
    class StopsOnce(SchedulerListener):
        def task_launching(self, executor):
            scheduler.remove_listener(self)
            scheduler.stop()

    scheduler = Scheduler()
    scheduler.add_listener(StopsOnce())
    executor = scheduler.launch(int)
    scheduler.run_forever()
    assert executor.status == "waiting"
    with scheduler:
        assert executor.result(WAIT) == 0


def test_a_later_stop_may_be_in_more_of_a_hurry(scheduler):
    began = threading.Event()

    async def forever():
        began.set()
        await asyncio.Event().wait()

    scheduler.launch(forever)
    began.wait()
    scheduler.stop(wait=False, grace=1000)
    assert scheduler.stop(grace=0, timeout=WAIT)


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("Asia/Tokyo", "Asia/Tokyo +0900"),
        pytest.param("UTC+3", "None -0300", marks=posix_only("rules in TZ")),
    ],
)
def test_the_systems_zone_has_its_name_where_there_is_one(monkeypatch, setting, shown):
    monkeypatch.setenv("TZ", setting)
    done = run_program("""
        from chainsched import Scheduler
        now = Scheduler().now()
        print(getattr(now.tzinfo, "key", None), f"{now:%z}")
    """)
    assert done.stdout.strip() == shown
