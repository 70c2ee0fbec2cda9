"""What holds wherever a task runs away from its scheduler."""

import threading
import traceback
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date
from multiprocessing import get_context

import pytest
from services import remote_tasks as tasks

from chainsched import Job, JobChain, Scheduler
from chainsched.services.executor import ExecutorService
from chainsched.services.processes import ProcessService
from chainsched.tasks.errors import RunError

in_processes = pytest.mark.parametrize("scheduler", ["workers", "process pool"], indirect=True)


@pytest.fixture(scope="module", params=["workers", "process pool", "thread pool"])
def scheduler(request):
    threads = request.param == "thread pool"
    with ThreadPoolExecutor(1) if threads else ProcessPoolExecutor(1, get_context("spawn")) as pool:
        service = ProcessService(1) if request.param == "workers" else ExecutorService(pool)
        with Scheduler(service=service) as scheduler:
            yield scheduler


def test_a_coroutine_gets_its_arguments_and_returns_its_result(scheduler):
    job = Job(tasks.double)
    assert scheduler.launch(job, kwargs={"number": 21}).result() == 42


def test_the_context_has_the_runs_facts(scheduler):
    run = scheduler.launch(Job(tasks.facts, params={"a": 1}))
    *facts, key = run.result()
    assert facts == [{"a": 1}, run.due, 1, run.id]
    assert key


def test_a_step_learns_the_day_that_its_order_is_for(scheduler):
    order = scheduler.orders.add(JobChain.of("dated", tasks.day), date=date(2020, 2, 29))
    assert order.wait().payload == date(2020, 2, 29)


@pytest.mark.parametrize(("hour", "zone"), [(23, "Pacific/Pago_Pago"), (0, "Pacific/Auckland")])
def test_a_run_learns_its_day_in_its_entrys_zone(scheduler, hour, zone):
    id = scheduler.schedule(f"30 {hour} 29 2 *", tasks.day, id=zone, timezone=zone)
    assert scheduler.run_now(id, due=date(2020, 2, 29)).result() == date(2020, 2, 29)


def test_progress_and_log_come_back(scheduler):
    run = scheduler.launch(tasks.talk)
    run.result()
    assert (run.completeness, run.message) == (0.5, "half")
    assert run.log().count("own words") == 1


def test_an_error_comes_back_with_its_traceback(scheduler):
    with pytest.raises(ZeroDivisionError) as failure:
        scheduler.launch(tasks.divide).result()
    assert "return 1 / 0" in "".join(traceback.format_exception(failure.value))


def test_skip_is_an_outcome(scheduler):
    run = scheduler.launch(tasks.skip)
    run.join()
    assert run.status == "skipped"


def test_the_scheduler_is_out_of_reach(scheduler):
    with pytest.raises(RuntimeError, match=r"context\.scheduler is not available"):
        scheduler.launch(tasks.use_scheduler).result()


def test_steps_read_their_order_change_its_payload_and_set_it_back(scheduler, tmp_path):
    scheduler.register(JobChain.of("etl", tasks.set_back_once, tasks.stamp))
    params = {"marker": tmp_path / "marker"}
    order = scheduler.orders.add("etl", id="o", params=params, payload={"n": 1}).wait()
    assert order.payload == {"n": 1, "seen": ["etl", "o", "stamp"]}
    assert len(order.steps()) == 3


@in_processes
@pytest.mark.parametrize(
    ("task", "message"), [(tasks.raise_awkward, "7: no luck"), (tasks.return_lock, "its result")]
)
def test_what_cannot_come_back_fails_only_that_run(scheduler, task, message):
    worker = scheduler.launch(tasks.pid).result()
    with pytest.raises(RunError, match=message):
        scheduler.launch(task).result()
    assert scheduler.launch(tasks.pid).result() == worker


@in_processes
def test_what_cannot_be_sent_is_refused_when_it_is_declared(scheduler):
    with pytest.raises(TypeError, match="top level of a module"):
        scheduler.schedule("@daily", lambda: None)
    with pytest.raises(TypeError, match="cannot be sent"):
        scheduler.launch(tasks.double, args=[threading.Lock()])


def test_a_stop_cancels_what_the_executor_has_not_begun():
    release, submitted, ran = threading.Event(), threading.Event(), []

    class Pool(ThreadPoolExecutor):
        def submit(self, *args):
            submitted.set()
            return super().submit(*args)

    with Pool(1) as pool:
        ThreadPoolExecutor.submit(pool, release.wait)
        with Scheduler(service=ExecutorService(pool)) as scheduler:
            run = scheduler.launch(lambda: ran.append(True))
            submitted.wait()
            run.stop()
            run.join()
            release.set()
        assert pool.submit(int).result() == 0
    assert (run.status, ran) == ("stopped", [])


def test_a_run_keeps_its_locks_while_a_cluster_that_would_accept_a_cancellation_runs_it():
    class Cluster(Executor):
        """As with Dask, a future is pending until it is done."""

        def submit(self, function, *args):
            future = Future()
            threading.Thread(target=lambda: future.set_result(function(*args))).start()
            return future

    begun, release = threading.Event(), threading.Event()
    with Scheduler(service=ExecutorService(Cluster())) as scheduler:
        first = scheduler.launch(Job(lambda: begun.set() or release.wait(), locks="db"))
        begun.wait()
        second = scheduler.launch(Job(lambda: release.is_set(), locks="db"))
        first.stop()
        has_ended = first.join(0.2)
        release.set()
        assert not has_ended
        assert second.result()


def test_anything_but_an_executor_is_refused():
    with pytest.raises(TypeError, match="get_executor"):
        ExecutorService(object())
