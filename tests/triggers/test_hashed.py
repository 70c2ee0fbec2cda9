import pickle
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile

import pytest

from chainsched import (
    InvalidPatternError,
    MemoryTaskCollector,
    Predictor,
    Scheduler,
    SchedulingPattern,
    SQLiteStore,
    as_timetable,
)
from chainsched.cli import main
from chainsched.testing import simulate
from chainsched.triggers.storage import from_data

START = datetime(2027, 3, 1, tzinfo=UTC)
IDS = [f"job-{number}" for number in range(200)]


def times(text, seed, days=1, dialect="cron4j"):
    end = START + timedelta(days=days)
    pattern = SchedulingPattern(text, seed=seed, dialect=dialect)
    return list(takewhile(lambda due: due < end, Predictor(pattern, START - timedelta(seconds=1))))


def first(text, seed):
    return SchedulingPattern(text, seed=seed).next_after(START)


def backup():
    pass


def test_an_id_has_the_same_times_in_every_process_and_release():
    assert (
        SchedulingPattern("H H H H *", seed="backup").describe()
        == "at 08:22 on the 25th of the month in March"
    )
    assert (
        SchedulingPattern("H(0-29)/10 3 * * *", seed="backup").describe()
        == "at 03:02, 03:12 and 03:22 every day"
    )


@pytest.mark.parametrize(
    ("term", "choices"),
    [
        ("H(10-14)", [[minute] for minute in range(10, 15)]),
        ("H(10-14)/5", [[minute] for minute in range(10, 15)]),
        ("H(10-14)/1", [[minute] for minute in range(10, 15)]),
        ("H(7-7)", [[7]]),
        ("H/15", [list(range(minute, 60, 15)) for minute in range(15)]),
        ("H(0-29)/10", [list(range(minute, 30, 10)) for minute in range(10)]),
        ("H(55-59)/4", [[55, 59], [56], [57], [58]]),
        ("0,H(30-31)", [[0, 30], [0, 31]]),
    ],
)
def test_each_form_picks_as_in_jenkins(term, choices):
    found = {tuple(due.minute for due in times(f"{term} 3 * * *", id)) for id in IDS}
    assert sorted(map(list, found)) == choices


def test_ids_spread_over_the_whole_day():
    assert len({first("H H * * *", f"job-{number}") for number in range(600)}) > 450


def test_a_day_is_one_that_every_month_or_week_has():
    assert {first("0 1 H * *", id).day for id in IDS} == set(range(1, 29))
    assert {first("0 1 * * H(mon-fri)", id).weekday() for id in IDS} == set(range(5))
    quartz = {due.weekday() for id in IDS for due in times("0 0 1 ? * H", id, 7, "quartz")}
    assert quartz == set(range(7))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("H(0-60) * * * *", "minute 60 is out of range"),
        ("H(30-10) * * * *", "runs backwards"),
        ("H(0-9)/11 * * * *", "step 11 is out of range 1-10"),
        ("H/0 * * * *", "step 0"),
        ("H(5) * * * *", r"write it like H, H/2, H\(1-5\)"),
        ("H 24 * * *", r'hour 24 is out of range 0-23 in "H 24 \* \* \*"'),
        ("H * * *", "4 fields"),
        ("0 0 H(30-31) 2 *", "never match"),
    ],
)
def test_a_bad_h_is_refused_before_it_has_an_id(text, message):
    with pytest.raises(InvalidPatternError, match=message):
        SchedulingPattern(text)


def test_with_no_id_it_says_how_to_give_one():
    pattern = SchedulingPattern("H * * * *")
    for ask in (pattern.next_after, pattern.previous_before, pattern.matches):
        with pytest.raises(InvalidPatternError, match="seed="):
            ask(START)
    with pytest.raises(InvalidPatternError, match=r"id to preview\(\)"):
        Scheduler().preview("H * * * *")


def test_a_seed_is_part_of_the_value_only_where_there_is_an_h():
    pattern = SchedulingPattern("H H * * *", seed="a")
    assert pattern == from_data(pattern.to_data()) == pickle.loads(pickle.dumps(pattern))
    assert pattern == pattern.seeded("b") != SchedulingPattern("H H * * *", seed="b")
    assert SchedulingPattern("0 0 * * THU", seed="a") == SchedulingPattern("0 0 * * THU")


def test_an_entry_fires_at_the_times_of_its_id():
    with simulate(Scheduler(timezone=UTC), START) as sim:
        scheduler, rows = sim.scheduler, MemoryTaskCollector()
        scheduler.schedule("H H * * *", backup, id="named")
        scheduler.schedule("H H * * *", backup)
        rows.add("H H * * *", backup, id="row")
        scheduler.add_collector(rows)
        sim.advance(days=1)
        assert len(sim.runs) == 3
        for run in sim.runs:
            assert run.due == first("H H * * *", run.entry)
            assert f"at {run.due:%H:%M} every day" in scheduler.explain(run.entry)


def test_every_combination_hands_the_id_on():
    def combined(seed):
        one, other = (SchedulingPattern(it, seed=seed) for it in ("H 1 * * *", "H 2 * * *"))
        both = one.with_holidays(["2027-03-02"]).bounded(count=3) | other
        return both.substituted(other, start=date(2027, 3, 5))

    scheduler = Scheduler()
    scheduler.schedule(combined(None), backup, id="a")
    assert scheduler.get("a").trigger == combined("a")


def test_a_store_keeps_the_times_through_a_restart_and_a_reschedule(tmp_path):
    def program():
        scheduler = Scheduler(timezone=UTC, store=SQLiteStore(tmp_path / "unused.db"))
        scheduler.register(backup)
        scheduler.schedule("H H * * *", int, id="declared")
        return simulate(scheduler, START, store=SQLiteStore(tmp_path / "jobs.db"))

    with program() as sim:
        sim.scheduler.schedule("H H * * *", "backup", id="stored")
        assert sim.scheduler.get("stored").next_run == first("H H * * *", "stored")
        [promised] = sim.scheduler.preview("H 5 * * *", "declared", limit=1).times
        sim.scheduler.reschedule("declared", "H 5 * * *")
    with program() as sim:
        assert sim.scheduler.get("stored").stored
        assert sim.scheduler.get("stored").next_run == first("H H * * *", "stored")
        assert sim.scheduler.get("declared").next_run == promised == first("H 5 * * *", "declared")


def test_a_crontab_line_keeps_its_time_and_its_pause_when_it_gains_a_double(tmp_path):
    path = tmp_path / "jobs.crontab"
    path.write_text("H H * * * true\n")
    with simulate(Scheduler(timezone=UTC), START) as sim:
        sim.scheduler.schedule_file(path)
        [alone] = sim.scheduler.entries
        assert alone.next_run == first("H H * * *", alone.id)
        sim.scheduler.pause(alone.id)
        path.write_text("H H * * * true\n@yearly true\n")
        sim.scheduler.schedule_file(path)
        [paused] = (it for it in sim.scheduler.entries if it.paused)
        assert paused.trigger == alone.trigger


def test_the_command_line_takes_the_id(capsys):
    assert main(["next", "H H * * *", "--id", "backup"]) == 0
    assert as_timetable("H H * * *").seeded("backup").describe() in capsys.readouterr().out
    assert main(["next", "H H * * *"]) != 0
    assert "give --id ID" in capsys.readouterr().err
