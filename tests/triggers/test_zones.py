"""Every kind of tzinfo means what the standard library's does, wherever it is given."""

import os
import pickle
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from itertools import islice
from zoneinfo import ZoneInfo

import pendulum
import pytest
import pytz
from dateutil import tz
from platforms import posix_only
from triggers.support import BERLIN

from chainsched import (
    At,
    Every,
    Job,
    JobChain,
    PayloadError,
    Predictor,
    RRule,
    RunTime,
    Scheduler,
    SchedulingPattern,
    SQLiteStore,
    Window,
)

HOUR = timedelta(hours=1)
DUBLIN, PLUS_ONE = ZoneInfo("Europe/Dublin"), timezone(HOUR)


class OnlyAnOffset(tzinfo):
    def utcoffset(self, moment):
        return HOUR


class WithoutDst(tzinfo):
    """Berlin in 2027, with no thought of `fold`."""

    summer = datetime(2027, 3, 28, 2), datetime(2027, 10, 31, 3)

    def utcoffset(self, moment):
        is_summer = moment and self.summer[0] <= moment.replace(tzinfo=None) < self.summer[1]
        return 2 * HOUR if is_summer else HOUR


class Textbook(WithoutDst):
    summer = datetime(2027, 3, 28, 2), datetime(2027, 10, 31, 2)

    def dst(self, moment):
        return self.utcoffset(moment) - HOUR


STORABLE = {
    "pytz": (pytz.timezone("Europe/Berlin"), BERLIN),
    "pytz localized": (
        pytz.timezone("Europe/Berlin").localize(datetime(2020, 7, 1)).tzinfo,
        BERLIN,
    ),
    "pytz fixed": (pytz.FixedOffset(60), PLUS_ONE),
    "pytz utc": (pytz.utc, ZoneInfo("UTC")),
    "gettz": (tz.gettz("Europe/Berlin"), BERLIN),
    "gettz Dublin": (tz.gettz("Europe/Dublin"), DUBLIN),
    "tzoffset": (tz.tzoffset("CET", 3600), PLUS_ONE),
    "tzutc": (tz.tzutc(), UTC),
    "pendulum": (pendulum.timezone("Europe/Berlin"), BERLIN),
    "pendulum fixed": (pendulum.fixed_timezone(3600), PLUS_ONE),
    "own fixed": (OnlyAnOffset(), PLUS_ONE),
}
NAMELESS = {
    "tzstr": (tz.tzstr("CET-1CEST,M3.5.0,M10.5.0/3"), BERLIN),
    "own": (Textbook(), BERLIN),
    "own without dst": (WithoutDst(), BERLIN),
}
EVERY_KIND = STORABLE | NAMELESS
EVES_OF_CHANGES = [datetime(2027, 3, 27, 22), datetime(2027, 10, 30, 22)]


def for_each(kinds):
    return pytest.mark.parametrize(("zone", "standard"), kinds.values(), ids=kinds)


def at(wall, zone):
    """Return a wall time in a zone, as the zone's own library would have it written."""
    return zone.localize(wall) if hasattr(zone, "localize") else wall.replace(tzinfo=zone)


def shown(moments):
    return [moment.isoformat() for moment in islice(moments, 12)]


def triggers_in(zone):
    summer, skipped = at(datetime(2027, 7, 1, 9), zone), at(datetime(2027, 3, 28, 2, 30), zone)
    return [
        RunTime("01:30", "02:30", timezone=zone),
        RRule("FREQ=DAILY", start=at(datetime(2027, 1, 1, 2, 30), zone)),
        Every(HOUR, start=summer),
        At(summer) | At(skipped),
        SchedulingPattern("0 * * * *").bounded(start=summer, end=datetime(2027, 7, 1, 12)),
        RunTime("09:00").substituted(RunTime("08:00"), start=skipped),
    ]


@for_each(EVERY_KIND)
@pytest.mark.parametrize("eve", EVES_OF_CHANGES)
def test_a_trigger_means_the_same_in_any_kind_of_zone(zone, standard, eve):
    for ours, expected in zip(triggers_in(zone), triggers_in(standard), strict=True):
        start = eve.replace(tzinfo=UTC)
        for trigger in (ours, pickle.loads(pickle.dumps(ours))):
            assert shown(Predictor(trigger, start)) == shown(Predictor(expected, start))


@for_each(EVERY_KIND)
@pytest.mark.parametrize("eve", EVES_OF_CHANGES)
def test_a_moment_may_be_in_any_kind_of_zone(zone, standard, eve):
    pattern, moment = SchedulingPattern("*/30 * * * *"), at(eve, zone)
    expected = shown(Predictor(pattern, at(eve, standard)))
    assert shown(Predictor(pattern, moment)) == expected
    assert pattern.next_after(moment).tzinfo == moment.tzinfo
    for due in expected:
        earlier, moment = moment, pattern.next_after(moment)
        assert moment.isoformat() == Every(1800).next_after(earlier).isoformat() == due
        assert pattern.previous_before(moment).isoformat() == earlier.isoformat()
        assert pattern.matches(moment)


@for_each(EVERY_KIND)
@pytest.mark.parametrize("eve", EVES_OF_CHANGES)
def test_a_scheduler_an_entry_and_a_window_take_any_kind_of_zone(simulation, zone, standard, eve):
    def runs_in(zone):
        scheduler = Scheduler(timezone=zone)
        scheduler.schedule("*/30 * * * *", int, id="elapsed")
        scheduler.schedule("30 2 * * *", int, id="nightly", timezone=zone)
        scheduler.schedule("0 0 * * *", Job(float, window=Window("02:30", "05:00", timezone=zone)))
        scheduler.schedule(at(eve + 7 * HOUR, zone), int, id="once")
        sim = simulation(scheduler, at(eve, zone))
        sim.advance(hours=8)
        return [(run.entry, str(run.started), run.due.timestamp()) for run in sim.runs]

    assert runs_in(zone) == runs_in(standard)


@for_each(STORABLE)
def test_a_store_keeps_a_zone_by_its_name_or_its_offset(tmp_path, zone, standard):
    with closing(SQLiteStore(tmp_path / "jobs.db")) as store:
        for number, trigger in enumerate(triggers_in(zone)):
            Scheduler(store=store).schedule(trigger, "job", id=str(number), timezone=zone)
    with closing(SQLiteStore(tmp_path / "jobs.db")) as store:
        for number, trigger in enumerate(triggers_in(standard)):
            entry = Scheduler(store=store).get(str(number))
            assert (entry.trigger, entry.timezone) == (trigger, standard)


@for_each(NAMELESS)
def test_a_zone_with_summer_time_is_never_stored_as_an_offset(tmp_path, zone, standard):
    with (
        closing(SQLiteStore(tmp_path / "jobs.db")) as store,
        pytest.raises(TypeError, match="no name"),
    ):
        Scheduler(store=store).schedule("0 9 * * *", "job", id="report", timezone=zone)


def through_a_payload(value):
    scheduler = Scheduler()
    scheduler.register(JobChain.of("chain", int))
    return scheduler.orders.add("chain", payload=value).payload


@for_each(STORABLE)
def test_a_payload_keeps_the_zone_of_a_datetime_or_a_time(zone, standard):
    eve = EVES_OF_CHANGES[1]
    moments = list(islice(Predictor("0 * * * *", at(eve, zone)), 6))
    *kept, nine = through_a_payload([*moments, time(9, tzinfo=zone)])
    assert shown(kept) == shown(moments)
    assert [value.tzinfo for value in (*kept, nine)] == [standard] * 7


@for_each(NAMELESS)
def test_a_payload_keeps_the_offset_of_a_zone_that_has_no_name(zone, standard):
    assert through_a_payload(datetime(2027, 7, 1, tzinfo=zone)) == at(
        datetime(2027, 7, 1), standard
    )
    with pytest.raises(PayloadError, match="no name"):
        through_a_payload(time(9, tzinfo=zone))


def test_a_pytz_zone_needs_no_localize_and_keeps_the_instant_of_a_sum():
    zone, start = pytz.timezone("Europe/Berlin"), datetime(2027, 1, 1, tzinfo=BERLIN)
    for moment, expected in [
        (datetime(2027, 7, 1, 9, tzinfo=zone), "2027-07-01T09:00:00+02:00"),
        (zone.localize(datetime(2027, 3, 27, 9)) + 24 * HOUR, "2027-03-28T10:00:00+02:00"),
    ]:
        for trigger in (At(moment), Every(60, start=moment), RRule("FREQ=DAILY", start=moment)):
            assert trigger.next_after(start).isoformat() == expected
        assert through_a_payload(moment).isoformat() == expected


def test_a_pendulum_datetime_keeps_its_pass_of_a_repeated_hour():
    second = pendulum.datetime(2027, 10, 31, 2, 30, tz="Europe/Berlin", fold=1)
    assert At(second).next_after(second.subtract(hours=1)).timestamp() == second.timestamp()
    assert RRule("FREQ=DAILY", start=second).next_after(second).day == 1


def test_zones_that_only_look_alike_are_told_apart():
    east, west = (tz.tzrange("A", hours * 3600, "B") for hours in (1, -5))
    assert RunTime("09:00", timezone=east) != RunTime("09:00", timezone=west)


def test_a_zone_that_has_no_offset_is_refused():
    with pytest.raises(ValueError, match="no utcoffset"):
        Scheduler(timezone=tzinfo())


@posix_only("rules in TZ")
@pytest.mark.parametrize(
    ("setting", "name"), [("Europe/Berlin", "Europe/Berlin"), ("CET-1CEST", "tzlocal()")]
)
def test_the_local_zone_goes_by_its_name_if_it_has_one(setting, name):
    program = (
        "import datetime, chainsched, dateutil.tz;"
        "zone = chainsched.Scheduler(timezone=dateutil.tz.tzlocal()).timezone;"
        "print(zone, datetime.datetime(2027, 7, 1, tzinfo=zone).utcoffset())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"TZ": setting}
    )
    assert output.decode().split() == [name, "2:00:00"]
