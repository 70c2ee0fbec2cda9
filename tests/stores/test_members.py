"""Several processes on one store: limits, steering, roles, and taking over from the dead."""

import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from platforms import WINDOWS, needs_fork
from stores.sites import ask_all, most_at_once, outcomes
from watching import WAIT, Recorder, eventually, nothing

from chainsched import Job, JobChain, Node, RunError

LIMITS = {"exclusive": 1, "shared": 2, "instances": 2, "few": 2}


def test_locks_and_limits_hold_across_processes(site):
    site.members(3, *LIMITS, workers=3)
    orders = [site.client.orders.add(c, id=f"{c}-{n}") for n in range(6) for c in LIMITS]
    held = {event["order"] for event in site.began(sum(LIMITS.values()))}
    eventually(lambda: all(o.id in held or "free worker" not in o.explain() for o in orders))
    site.desk.release()
    assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
    events = site.desk.events("begin", "end")
    seen = {c: most_at_once(e for e in events if e["order"].startswith(c)) for c in LIMITS}
    assert seen == LIMITS


def test_a_killed_process_keeps_no_lock_and_no_place_in_a_limit(site):
    victim = site.member(*LIMITS, workers=8, lease=3600)
    orders = [site.client.orders.add(chain) for chain in LIMITS for _ in range(3)]
    site.began(sum(LIMITS.values()))
    victim.kill()
    site.desk.release()
    with site.scheduler(*LIMITS):
        assert {order.wait(WAIT).status for order in orders} == {"succeeded"}
    assert site.sql("SELECT * FROM chainsched_holds") == []


def test_a_running_member_takes_over_from_a_dead_one_without_waiting_for_its_lease(site):
    victim = site.member("held", lease=3600)
    order = site.client.orders.add("held")
    site.began()
    with site.scheduler("held", lease=1):
        victim.kill()
        first, second = site.began(2)
        site.desk.release()
        assert order.wait(WAIT).payload == os.getpid()
    assert first["key"] == second["key"]
    assert f"process {victim.pid} on" in order.steps()[0].reason


def test_a_long_step_keeps_its_lease_while_others_come_and_go(site):
    worker = site.member("held", lease=3)
    order = site.client.orders.add("held")
    site.began()
    [first] = site.client.health().members
    assert (first.pid, first.is_this) == (worker.pid, False)
    past_the_lease = first.heartbeat + timedelta(seconds=3)
    eventually(lambda: site.client.health().members[0].heartbeat > past_the_lease)
    with site.scheduler("held") as newcomer:
        assert sorted(member.is_this for member in newcomer.health().members) == [False, True]
    site.desk.release()
    assert order.wait(WAIT).payload == worker.pid
    assert len(site.began()) == 1


def test_after_a_crash_what_was_owed_runs_again_and_a_recurring_run_does_not(site):
    victim = site.member("hold")
    victim("scheduler.schedule(scheduler.now(), 'hold', id='once')")
    victim("scheduler.schedule('@reboot', tasks['hold'], id='recurring')")
    tasks = ("'hold'", "Job(tasks['hold'].task)")
    named, own = (victim(f"scheduler.launch({task}).id") for task in tasks)
    site.began(4)
    victim.kill()
    site.desk.release()
    history = site.client.history
    with site.scheduler("hold"):
        eventually(lambda: len(history.list(outcome="succeeded")) == 2)
    assert outcomes(history.list("once")) == ["succeeded", "interrupted"]
    assert outcomes(history.list(id=named)) == ["succeeded", "interrupted"]
    assert outcomes(history.list("recurring")) == outcomes(history.list(id=own)) == ["failed"]


def test_a_step_that_keeps_killing_its_process_is_suspended_and_its_neighbours_are_not(site):
    innocents = [site.client.orders.add("three", params={"seconds": 0.15}) for _ in range(2)]
    culprit = site.client.orders.add("deadly")
    for _ in range(5):
        process = site.process("three", "deadly")
        process.send("scheduler.start()")
        assert process.popen.wait(WAIT) == (signal.SIGTERM if WINDOWS else -signal.SIGKILL)
    site.member("three", "deadly")
    assert culprit.wait(WAIT).status == "suspended"
    assert "died 5 times" in culprit.explain()
    assert outcomes(culprit.steps()) == ["interrupted"] * 5
    assert [order.wait(WAIT).status for order in innocents] == ["succeeded"] * 2
    assert "interrupted" in outcomes(innocents[0].steps())


def test_a_clean_stop_hands_a_running_step_to_another_process(site):
    leaver = site.member("held")
    order = site.client.orders.add("held")
    site.began()
    with site.scheduler("held"):
        assert leaver("scheduler.stop()")
        site.began(2)
        site.desk.release()
        assert outcomes(order.wait(WAIT).steps()) == ["stopped", "succeeded", "succeeded"]
    assert site.client.health().members == ()


def test_overlap_rules_hold_across_processes(site):
    members = site.members(2, "hold")
    site.client.schedule("0 0 1 1 *", "hold", id="e")
    members[0]("scheduler.run_now('e').id")
    site.began()
    assert members[1]("scheduler.run_now('e').status") == "skipped"
    site.client.schedule("0 0 1 1 *", "hold", id="e", overlap="replace")
    members[1]("scheduler.run_now('e').id")
    assert [event["pid"] for event in site.began(2)] == [member.pid for member in members]
    assert most_at_once(site.desk.events("begin", "end")) == 1
    assert outcomes(site.client.history.list("e")) == ["stopped", "skipped"]


# Steering from another process


def test_an_order_is_cancelled_suspended_and_stopped_from_another_process(site):
    site.member("held")
    cancelled, suspended, stopped = (site.client.orders.add("held") for _ in range(3))
    site.began(3)
    runs = {run.order_id: run for run in site.client.history.running()}
    site.client.steer_run(runs[stopped.id].id, "stop")
    suspended.suspend()
    assert cancelled.cancel().wait(WAIT).status == "cancelled"
    assert (stopped.wait(WAIT).status, stopped.refresh().state) == ("suspended", "hold")
    site.desk.release()
    assert (suspended.wait(WAIT).status, suspended.refresh().state) == ("suspended", "after")
    assert {order.resume().wait(WAIT).status for order in (suspended, stopped)} == {"succeeded"}


def test_a_run_is_watched_paused_resumed_and_stopped_from_another_process(site):
    worker, client = site.member("hold", lease=0.5), site.client
    executor = client.launch("hold")
    [run] = eventually(lambda: [run for run in client.history.running() if run.log])
    assert (run.id, run.completeness, run.message) == (executor.id, 0.5, "holding")
    assert f"held by {worker.pid}" in run.log
    for action, status in [("pause", "paused"), ("resume", "running")]:
        client.steer_run(run.id, action)
        eventually(lambda status=status: client.history.running()[0].status == status)
    executor.stop()
    with pytest.raises(RunError, match="stopped by request"):
        executor.result(WAIT)
    with pytest.raises(KeyError):
        client.steer_run(run.id, "stop")


def test_a_cancel_outlives_the_process_that_never_heard_of_it(site):
    victim = site.member("held")
    order = site.client.orders.add("held")
    site.began()
    victim.kill()
    assert order.cancel().status == "running"
    with site.scheduler("held"):
        assert order.wait(WAIT).status == "cancelled"
    assert len(site.began()) == 1


def test_switches_that_one_process_sets_hold_in_another(site):
    site.member("three")
    client = site.client
    client.pause_all()
    client.set_node("three", "b", "stop")
    order = client.orders.add("three")
    eventually(lambda: "the scheduler is paused" in order.explain())
    client.resume_all()
    eventually(lambda: 'node "b" is stopped' in order.explain())
    client.set_node("three", "b", "skip")
    assert outcomes(order.wait(WAIT).steps()) == ["succeeded", "skipped", "succeeded"]


def test_a_declared_entry_is_rescheduled_and_paused_from_another_process(site):
    worker, client = site.process(), site.client
    worker("scheduler.schedule('0 0 1 1 *', tasks['tick'], id='e'), scheduler.start()")
    client.reschedule("e", timedelta(seconds=0.1))
    eventually(lambda: site.desk.events("tick", pid=worker.pid))
    client.pause("e")
    eventually(lambda: "the entry is paused" in [run.reason for run in client.history.list("e")])
    assert client.run_now("e").join(WAIT)


# Roles


def test_each_process_takes_only_what_it_has_registered(site):
    chains, jobs = site.member("three"), site.member("tick")
    orders = site.client.orders.add_many("three", [{}] * 5)
    launches = [site.client.launch("tick") for _ in range(5)]
    site.client.schedule(site.client.now() + timedelta(seconds=0.1), "tick")
    assert all(order.wait(WAIT) for order in orders) and all(run.join(WAIT) for run in launches)
    eventually(lambda: len(site.desk.events("tick")) == 6)
    assert {event["pid"] for event in site.desk.events("begin")} == {chains.pid}
    assert {event["pid"] for event in site.desk.events("tick")} == {jobs.pid}


def test_a_process_with_no_free_worker_leaves_work_to_the_others(site):
    busy = site.member("held", "three", workers=1)
    site.client.orders.add("held")
    site.began(pid=busy.pid)
    order = site.client.orders.add("three")
    with site.scheduler("three"):
        assert order.wait(WAIT).status == "succeeded"


def test_work_that_no_live_process_knows_is_parked_and_goes_on_when_one_does(site):
    bystander, recorder = site.scheduler(), Recorder()
    bystander.add_listener(recorder)
    order = site.client.orders.add("three")
    site.client.schedule(site.client.now(), "tick", id="once")
    with bystander:
        for _ in range(3):
            assert len(bystander.health().problems) == 2
            assert [entry.id for entry in bystander.entries] == ["once"]
        assert "parked" in order.explain() and "tick" in bystander.explain("once")
        site.member("three", "tick")
        assert order.wait(WAIT).status == "succeeded"
        eventually(lambda: site.desk.events("tick") and bystander.health().ok)
    assert len(recorder.errors) == 2


def test_in_a_rolling_deploy_the_old_version_leaves_a_new_state_alone(site):
    site.member("three")
    new = site.scheduler()
    new.register(JobChain("three", [Node("new", os.getpid, next_state="c"), Node("c", list)]))
    order = new.orders.add("three")
    assert site.client.orders.add("three").wait(WAIT).status == "succeeded"
    assert 'has no state "new"' in order.explain()
    with new:
        eventually(order.steps)
    assert order.steps()[0].outcome == "succeeded"


def test_a_start_up_entry_fires_when_the_first_process_starts(site):
    members = [site.process() for _ in range(2)]
    ask_all(members, "scheduler.schedule('@reboot', tasks['tick'], id='boot', overlap='allow')")
    for starts in (1, 2):
        ask_all(members, "scheduler.start()")
        eventually(lambda starts=starts: len(site.desk.events("tick")) >= starts)
        ask_all(members, "scheduler.stop()")
        assert outcomes(site.client.history.list("boot")) == ["succeeded"] * starts


def test_two_processes_take_each_file_once_and_one_goes_on_alone(site):
    incoming, archive = site.desk.folder / "incoming", site.desk.folder / "archive"
    incoming.mkdir()
    archive.mkdir()

    def drop(numbers):
        for number in numbers:
            (incoming / f"{number}.csv").write_text("data")
        eventually(lambda: site.client.orders.count(status="succeeded") == numbers.stop)

    watcher = site.member("inbox")
    drop(range(1))
    with site.scheduler("inbox", lease=1):
        drop(range(1, 15))
        watcher.kill()
        drop(range(15, 20))
    names = sorted(event["name"] for event in site.desk.events("file"))
    assert names == sorted(os.listdir(archive)) == sorted(f"{n}.csv" for n in range(20))
    assert site.client.orders.count() == 20


# Forks

RUN_ONE = "scheduler.orders.add('three').wait(20).status == 'succeeded'"


@needs_fork
def test_a_child_forked_after_use_can_start_and_the_parent_goes_on(site):
    parent = site.process("three")
    parent("scheduler.orders.add('three')")
    assert parent(f"in_a_fork(lambda: scheduler.start() or {RUN_ONE} and scheduler.stop())")
    assert parent(f"scheduler.start() or {RUN_ONE}")


@needs_fork
def test_children_of_a_busy_member_take_nothing_of_its_work_or_its_connections(site):
    parent = site.member("three", "held")
    order = site.client.orders.add("held")
    site.began(order=order.id)
    parent("feed(scheduler, desk)")
    for _ in range(3):
        assert parent(f"in_a_fork(lambda: not scheduler.is_started and {RUN_ONE})")
        assert parent(f"in_a_fork(lambda: scheduler.start() or {RUN_ONE} and scheduler.stop())")
    site.desk.release()
    assert outcomes(order.wait(WAIT).steps()) == ["succeeded"] * 2
    assert [member.pid for member in site.client.health().members] == [parent.pid]
    assert (parent.problems(), site.desk.events("refused")) == ([], [])
    assert not site.is_sqlite or site.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_launch_that_another_process_runs_shows_its_status_and_can_be_paused(site):
    run = site.client.launch("hold")
    assert (run.status, run.started) == ("waiting", None)
    site.member("hold", lease=0.5)
    site.began()
    assert run.status == "running" and run.started
    run.pause()
    eventually(lambda: (run.status, run.message) == ("paused", "holding"))
    run.resume()
    site.desk.release()
    assert run.result(WAIT)


SHOP = """
import sys
from stores.program import Desk, store_at
from chainsched import Job, Scheduler

desk = Desk(sys.argv[2])

def export(context):
    desk.note("begin")
    context.sleep(0.05)
    desk.note("end")

scheduler = Scheduler(store=store_at(sys.argv[1]))
scheduler.register(Job(export, max_instances=1))
if __name__ == "__main__":
    scheduler.run_forever()
"""


def test_a_job_is_the_same_in_a_script_and_in_a_process_that_imports_that(site, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    for how in (["shop.py"], ["-c", "import shop; shop.scheduler.run_forever()"]):
        command = [sys.executable, *how, site.target, tmp_path]
        process = site.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env))
        site.callback(process.kill)
    eventually(lambda: len(site.client.health().members) == 2)
    assert all(run.join(WAIT) for run in [site.client.launch("export") for _ in range(8)])
    assert most_at_once(site.desk.events("begin", "end")) == 1

    steering = site.scheduler()
    steering.register(Job(nothing, name="export"))
    steering.stop_job("export")
    assert list(site.client.stopped_jobs()) == ["export"]
    assert len(site.sql("SELECT 1 FROM chainsched_notes WHERE scope = ''")) == 2
    steering.resume_job("export")
    assert not site.client.stopped_jobs()
