from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import inf

import pytest
from triggers.support import BERLIN, berlin, upcoming

from chainsched.triggers.base import Facts
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.simple import At, Every

NOW = 1_800_000_000.0


def test_every_first_fires_one_interval_after_its_declaration():
    for declared in (NOW, NOW + 0.1234564, NOW + 0.1234566):
        due = Every(60).next_time(declared, Facts(UTC, declared))
        assert due - declared == pytest.approx(60, abs=1e-5)


def test_every_keeps_its_grid_whenever_it_is_asked():
    facts = Facts(UTC, declared=NOW)
    assert Every(60).next_time(NOW + 6007, facts) == NOW + 6060
    assert Every(60).next_time(NOW - 6007, facts) == NOW - 6000
    assert Every(60).next_time(NOW + 7, Facts(UTC)) == NOW + 67


@pytest.mark.parametrize("interval", [0.001, 0.1, 1 / 3, 7.7])
def test_every_advances_from_its_own_times_without_drift(interval):
    start = moment = datetime(2027, 1, 1, microsecond=123457, tzinfo=UTC)
    every = Every(interval, start=start)
    for _ in range(3000):
        moment = every.next_after(moment)
    assert moment == start + timedelta(seconds=interval * 3000)


def test_every_counts_elapsed_time_from_its_start():
    every = Every(timedelta(days=1), start=datetime(2027, 3, 27, 12))
    assert upcoming(every, "2027-01-01", 2) == ["2027-03-27 12:00", "2027-03-28 13:00"]


@pytest.mark.parametrize("interval", [0, -1, 1e-9, inf, float("nan"), "5", True])
def test_every_refuses_a_bad_interval(interval):
    with pytest.raises((TypeError, ValueError), match="interval"):
        Every(interval)


def test_at_fires_once_and_reads_a_naive_time_in_the_entrys_zone():
    at, due = At(datetime(2020, 6, 1, 9)), berlin("2020-06-01 09:00").timestamp()
    assert at.next_time(-inf, Facts(BERLIN)) == due
    assert at.next_time(due, Facts(BERLIN)) is None


def test_at_tells_the_two_passes_of_an_hour_apart():
    moment = berlin("2027-10-31 02:30")
    assert At(moment) != At(moment.replace(fold=1))
    assert At(moment) == At(moment.astimezone(UTC))


def test_plain_values_become_triggers():
    assert as_timetable("0 0 * * *", "unix") == SchedulingPattern("0 0 * * *", dialect="unix")
    assert as_timetable(timedelta(minutes=1)) == Every(60)
    assert as_timetable(datetime(2030, 1, 1)) == At(datetime(2030, 1, 1))
    assert as_timetable("@reboot").at_start
    assert upcoming("@reboot", "2027-01-01") == []


@pytest.mark.parametrize(("value", "message"), [(5, r"Every\(5\)"), (None, "None"), (At, "class")])
def test_what_is_no_trigger_is_refused(value, message):
    with pytest.raises(TypeError, match=message):
        as_timetable(value)


@dataclass
class Answering:
    answer: object

    def next_after(self, moment):
        return self.answer(moment)


def test_users_trigger_can_be_bounded_and_united():
    weekly = as_timetable(Answering(lambda moment: moment + timedelta(days=7)))
    assert weekly.is_foreign and not weekly.needs_facts and hash(weekly) is not None
    assert upcoming(weekly.bounded(count=1), "2027-01-01") == ["2027-01-08 00:00"]
    assert (weekly | "@daily").is_foreign


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda moment: moment, "later time"),
        (lambda moment: datetime(2030, 1, 1), "aware datetime"),
        (lambda moment: 60, "aware datetime"),
    ],
)
def test_users_trigger_that_answers_wrongly_is_named(answer, message):
    with pytest.raises((TypeError, ValueError), match=f"Answering.next_after.*{message}"):
        as_timetable(Answering(answer)).next_time(NOW, Facts(UTC))


def test_users_trigger_is_told_of_its_declaration_and_its_last_run():
    class Rested(Answering):
        def told(self, facts):
            return At((facts.last_end or facts.declared) + timedelta(minutes=1))

    rested = as_timetable(Rested(None))
    assert rested.needs_facts and rested.follows_runs
    assert rested.next_time(NOW, Facts(UTC, NOW)) == NOW + 60
    assert rested.next_time(NOW + 90, Facts(UTC, NOW, NOW + 90)) == NOW + 150
