"""Ids that the scheduler makes up: they meet no other, show no secret, and keep their state."""

import gc
import logging
import weakref
from datetime import datetime
from functools import partial

import pytest
from watching import WAIT, nothing

from chainsched import (
    DirectoryChanged,
    Job,
    JobChain,
    MemoryTaskCollector,
    ProcessTask,
    Scheduler,
    TaskCollector,
    TaskTable,
    ThreadPoolService,
)
from chainsched.testing import simulate

DAILY, START = "0 3 * * *", datetime(2027, 3, 1)
DSN = "postgres://app:hunter2@db/x"


def sync(target=None, password=None, **options):
    pass


class Device:
    def switch(self):
        pass


class Table(TaskCollector):
    def __init__(self, *rows):
        self.rows = rows

    def get_tasks(self):
        table = TaskTable()
        for trigger, task in self.rows:
            table.add(trigger, task)
        return table


def paused(scheduler):
    return {entry.description for entry in scheduler.entries if entry.paused}


def test_a_made_up_id_of_an_order_never_meets_a_users(sim):
    orders, chain = sim.scheduler.orders, JobChain.of("c", nothing)
    for number in range(1, 20):
        orders.add(chain, id=str(2 * number))
        orders.add(chain)
    assert orders.count() == 38


def test_keys_and_ids_do_not_start_again_with_each_process():
    def key():
        with Scheduler() as scheduler:
            return scheduler.launch(lambda context: context.key).result(WAIT)

    assert key() != key()


def test_a_simulation_makes_up_the_same_ids_each_time():
    def made_up():
        with simulate(Scheduler(), START) as sim:
            return sim.scheduler.orders.add(JobChain.of("c", nothing)).id

    assert made_up() == made_up()


@pytest.mark.parametrize(
    ("task", "given"),
    [
        (sync, {"kwargs": {"dsn": DSN}}),
        (sync, {"args": [DSN]}),
        (sync, {"args": ["eu", "hunter2"]}),
        (sync, {"kwargs": {"api_key": "hunter2"}}),
        (sync, {"args": [{"db": {"pwd": "hunter2"}}]}),
        (sync, {"args": [b"hunter2"]}),
        (sync, {"args": ["sk_live_hunter2A9f3KxQ7mZp1"]}),
        (sync, {"args": [partial(sync, password="hunter2")]}),
        (partial(sync, "eu", "hunter2"), {}),
        (partial(sync, dsn=DSN), {}),
        (ProcessTask(["psql", DSN]), {}),
        (ProcessTask("PGPASSWORD=hunter2 psql", shell=True), {}),
        (ProcessTask("mysqldump -u root -phunter2 shop"), {}),
        (ProcessTask("backup --password hunter2"), {}),
        (ProcessTask("""curl -d '{"password":"hunter2"}' https://example.com"""), {}),
        (ProcessTask("docker login -u app -p hunter2"), {}),
        (ProcessTask("redis-cli -a hunter2 save"), {}),
        (ProcessTask("sqlplus -s scott/hunter2@db"), {}),
        (sync, {"kwargs": {"pw": "hunter2"}}),
        (ProcessTask("curl -u app:hunter2 https://example.com"), {}),
        (ProcessTask("curl -H 'Authorization: Bearer hunter2' https://example.com"), {}),
        (ProcessTask("curl 'https://example.com/?a=1&token=hunter2'"), {}),
    ],
)
def test_no_secret_shows_in_an_id_or_a_name(task, given):
    scheduler = Scheduler()
    entry = scheduler.get(scheduler.schedule(DAILY, task, **given))
    assert "hunter2" not in entry.id + entry.name


def test_plain_arguments_show_and_the_others_still_count():
    schedule = Scheduler().schedule
    assert schedule(DAILY, sync, args=["eu"], kwargs={"days": 7}).endswith("sync('eu', days=7)")
    line = "rsync -p --passive a b:c && ssh -p 22 -i $KEY_FILE host"
    assert schedule(DAILY, ProcessTask(line, shell=True)) == line
    one, other = (Scheduler().schedule(DAILY, sync, args=[DSN + it]) for it in "12")
    assert one != other and one == Scheduler().schedule(DAILY, sync, args=[DSN + "1"])


@pytest.mark.parametrize(
    ("task", "given", "old_id"),
    [
        (sync, {"kwargs": {"dsn": DSN}}, f"{__name__}.sync(dsn={DSN!r})"),
        (partial(sync, DSN), {}, f"{__name__}.sync({DSN!r})"),
        (ProcessTask(["true", DSN]), {}, f"true {DSN}"),
    ],
)
def test_an_entry_keeps_what_was_stored_under_an_id_with_its_secret(
    open_store, task, given, old_id
):
    with simulate(Scheduler(), START, store=open_store()) as sim:
        sim.scheduler.schedule(DAILY, lambda: None, id=old_id)
        sim.advance(days=1)
        sim.scheduler.pause(old_id)
    (scheduler := Scheduler()).schedule(DAILY, task, **given)
    with simulate(scheduler, sim.now, store=open_store()):
        [entry], [run] = scheduler.entries, scheduler.history.list()
        assert entry.paused and scheduler.history.list(entry.id) == [run]
        assert "hunter2" not in f"{entry.id} {run}"


def test_a_durable_store_asks_for_ids_where_only_the_order_tells_entries_apart(open_store):
    scheduler = Scheduler(store=open_store())
    scheduler.schedule(DAILY, Device().switch)
    with pytest.raises(ValueError, match="give each an id="):
        scheduler.schedule(DAILY, Device().switch)


def test_one_method_of_two_objects_needs_two_names():
    (scheduler := Scheduler()).register(Device().switch)
    with pytest.raises(ValueError, match="two different things"):
        scheduler.register(Device().switch)


def test_a_row_comes_back_from_a_member_that_renamed_it_and_left(open_store):
    def member(*rows):
        (scheduler := Scheduler()).add_collector(Table(*rows))
        return simulate(scheduler, START, store=open_store())

    with member(row := (DAILY, nothing)) as old:
        with member(row, ("0 4 * * *", nothing)):
            pass
        old.advance(days=2)
        assert [run.due.hour for run in old.runs] == [3, 3]


def test_files_that_came_while_an_entry_changed_its_id_are_not_missed(open_store, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    for id in (f"{__name__}.sync(dsn={DSN!r})", None):
        scheduler = Scheduler()
        scheduler.schedule(DirectoryChanged(inbox), sync, kwargs={"dsn": DSN}, id=id)
        with simulate(scheduler, START, store=open_store()) as sim:
            sim.advance(10)
            assert len(sim.runs) == (id is None)
        (inbox / "a").touch()


def test_rows_keep_their_own_state_whatever_their_order(sim):
    table = Table(("0 9 * * *", nothing))
    sim.scheduler.add_collector(table)
    sim.scheduler.pause(sim.scheduler.entries[0].id)
    for hours in ([17, 9], [8, 9, 17], [9]):
        table.rows = [(f"0 {hour} * * *", nothing) for hour in hours]
        sim.advance(days=1)
        assert (len(sim.scheduler.entries), paused(sim.scheduler)) == (
            len(hours),
            {"at 09:00 every day"},
        )
    assert len(sim.scheduler.history.list(sim.scheduler.entries[0].id)) == 3


def test_rows_that_cannot_be_told_apart_are_refused(sim):
    table = Table((DAILY, Device().switch), (DAILY, Device().switch))
    with pytest.raises(ValueError, match=r"row 2: .* give each its own"):
        sim.scheduler.add_collector(table, table.get_tasks())


def test_an_edited_table_keeps_its_states_across_a_restart_in_another_order(open_store):
    for hours in ([9, 17], [8, 17, 9]):
        collector, scheduler = MemoryTaskCollector(), Scheduler()
        for hour in hours:
            collector.add(f"0 {hour} * * *", nothing)
        scheduler.add_collector(collector)
        with simulate(scheduler, START, store=open_store()):
            if len(hours) == 2:
                scheduler.pause(scheduler.find_entries(by="next_run")[0].id)
            assert paused(scheduler) == {"at 09:00 every day"}


def test_a_crontab_that_is_empty_for_a_moment_keeps_its_pauses(sim, tmp_path, caplog):
    caplog.set_level(logging.INFO, "chainsched")
    file, text = tmp_path / "crontab", "0 3 * * * echo purge\n0 4 * * * echo report\n"
    file.write_text(text)
    sim.scheduler.schedule_file(file)
    sim.scheduler.pause("crontab:echo purge")
    sim.scheduler.reschedule("crontab:echo report", "0 5 * * *")
    for content in ("", text):
        file.write_text(content)
        sim.advance(6)
        assert len(sim.scheduler.entries) == content.count("\n")
    sim.advance(days=1)
    assert [(run.due.hour, run.outcome) for run in sim.runs] == [(3, "skipped"), (5, "succeeded")]
    assert [message.rpartition('" ')[2] for message in caplog.messages] == [
        "have gone",
        "have been added",
    ]


@pytest.mark.parametrize(("away", "runs"), [(20, 1), (3600, 0)])
def test_a_row_that_returns_makes_up_only_a_time_that_has_just_passed(sim, away, runs):
    sim.scheduler.add_collector(table := Table(row := ("0 1 * * *", nothing)))
    sim.advance(minutes=59, seconds=50)
    for table.rows, wait in (((), away + 5), ((row,), 5)):
        table.signal_change()
        sim.advance(wait)
    assert len(sim.runs) == runs


def test_a_line_keeps_its_pause_when_it_gains_a_double_and_loses_it(sim, tmp_path):
    (file := tmp_path / "crontab").write_text(line := "0 9 * * * true\n")
    sim.scheduler.schedule_file(file)
    sim.scheduler.pause("crontab:true")
    for text in (f"0 8 * * * true\n{line}", line):
        file.write_text(text)
        sim.advance(6)
        assert (len(sim.scheduler.entries), paused(sim.scheduler)) == (
            text.count("\n"),
            {"at 09:00 every day"},
        )


def test_a_service_that_came_with_one_launch_is_let_go(store):
    services = weakref.WeakSet()
    with Scheduler(store=store) as scheduler:
        for number in range(100):
            services.add(service := ThreadPoolService(1))
            scheduler.launch(Job(nothing, name=f"job {number}", service=service)).result(WAIT)
        gc.collect()
        assert len(services) < 40
