from datetime import timedelta
from functools import partial

import pytest
from watching import Recorder, eventually, nothing, timeline

from chainsched import (
    DirectoryChanged,
    Job,
    MemoryTaskCollector,
    Scheduler,
    TaskCollector,
    TaskTable,
)


class Database(TaskCollector):
    def __init__(self, rows):
        self.rows, self.readings = rows, 0

    def get_tasks(self):
        self.readings += 1
        table = TaskTable()
        for pattern, name in self.rows:
            table.add(pattern, print, args=(name,))
        return table


def test_a_collector_is_read_each_minute_and_its_rows_keep_their_state(sim):
    sim.scheduler.add_collector(collector := Database([("5 0 * * *", "a"), ("5 0 * * *", "b")]))
    sim.scheduler.pause("Database:print('a')")
    collector.rows = [("5 0 * * *", "c"), ("5 0 * * *", "a")]
    sim.advance(minutes=10)
    assert collector.readings == 11
    assert sorted((run.entry[-3], run.outcome) for run in sim.runs) == [
        ("a", "skipped"),
        ("c", "succeeded"),
    ]
    sim.scheduler.remove_collector(collector)
    assert sim.scheduler.entries == sim.scheduler.collectors == []


def test_a_bad_reading_keeps_the_last_good_table_and_is_reported_once(sim):
    sim.scheduler.add_listener(listener := Recorder())
    sim.scheduler.add_collector(collector := Database([("5 0 * * *", "a")]))
    collector.rows = [("0 0 * * *", "b"), ("61 * * * *", "a")]
    sim.advance(minutes=10)
    assert timeline(sim.runs) == [("00:05", "succeeded")]
    assert ["row 2" in str(error) for error in listener.errors] == [True]


def test_a_memory_collector_is_followed_at_once(sim):
    sim.scheduler.add_collector(collector := MemoryTaskCollector())
    key = collector.add("* * * * * *", nothing)
    collector.add(sim.now, nothing)
    sim.advance(2)
    collector.remove(key)
    sim.advance(60)
    assert len(sim.runs) == 3


def test_a_directory_change_starts_one_run_with_the_files(sim, tmp_path):
    seen, inbox = [], tmp_path / "inbox"
    inbox.mkdir()
    (inbox / "old.csv").touch()

    def task(context):
        seen.append(context.params["changed_files"])
        context.sleep(30)

    sim.scheduler.schedule(DirectoryChanged(inbox, r"\.csv$"), task)
    for names in (["a.csv", "b.csv", "c.txt"], ["while it runs.csv"]):
        for name in names:
            (inbox / name).touch()
        sim.advance(5)
    (inbox / "old.csv").unlink()
    sim.advance(100)
    assert seen == [
        [str(inbox / "a.csv"), str(inbox / "b.csv")],
        [str(inbox / "while it runs.csv")],
    ]


def test_reading_again_neither_puts_a_row_off_nor_repeats_a_start_up_line(sim):
    class InFiveMinutes:
        def next_after(self, moment):
            return moment + timedelta(minutes=5)

    sim.scheduler.add_collector(Database([(InFiveMinutes(), "a"), ("@reboot", "b")]))
    sim.advance(minutes=12)
    assert [at for at, _ in timeline(sim.runs)] == ["00:00", "00:05", "00:10"]


def test_a_tables_jobs_come_and_go_with_its_rows_or_not_at_all(sim):
    def table_of(name, task):
        table = TaskTable()
        table.register(Job(nothing, name=name))
        table.add("0 * * * *" if task == name else "bad", task, id="x")
        return table

    collector = TaskCollector()
    for name, task, registered in (("a", "a", "a"), ("b", "a", "a"), ("b", "b", "b")):
        collector.get_tasks = partial(table_of, name, task)
        sim.scheduler.add_collector(collector)
        sim.advance(hours=1)
        assert (list(sim.scheduler.jobs), sim.runs[-1].name) == ([registered], registered)


def test_a_row_cannot_take_the_id_of_another_entry(sim):
    sim.scheduler.schedule("0 * * * *", nothing, id="x")
    sim.scheduler.add_collector(collector := MemoryTaskCollector())
    collector.add("* * * * *", nothing, id="x")
    sim.advance(hours=1)
    assert len(sim.runs) == 1 and "has that id" in sim.scheduler.health().problems[0]


def test_a_members_trouble_shows_in_the_health_that_other_processes_see(open_store):
    viewer = Scheduler(store=open_store())
    with Scheduler(store=open_store(lease=2)) as member:
        member.add_collector(Database([("61 * * * *", "a")]))
        [problem] = eventually(lambda: viewer.health().problems)
    assert "reading Database failed" in problem and viewer.health().problems == ()


def test_a_file_scheduled_twice_keeps_its_state_and_can_be_descheduled(sim, tmp_path):
    scheduler, path = sim.scheduler, tmp_path / "jobs.crontab"
    path.write_text("0 3 * * * true\n")
    scheduler.schedule_file(path)
    scheduler.pause(scheduler.entries[0].id)
    scheduler.schedule_file(path)
    assert [entry.paused for entry in scheduler.entries] == [True]
    scheduler.deschedule_file(path)
    assert scheduler.entries == scheduler.collectors == []
    with pytest.raises(KeyError, match="is not scheduled"):
        scheduler.deschedule_file(path)
