import json
import pickle
from datetime import UTC, date, datetime

import holidays
import pytest
from dateutil import tz
from triggers.support import berlin, upcoming

from chainsched.triggers.convert import as_timetable
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.period import Period
from chainsched.triggers.rrule import RRule
from chainsched.triggers.run_time import RunTime
from chainsched.triggers.simple import At, Every
from chainsched.triggers.storage import from_data
from chainsched.triggers.window import Window

DAILY = SchedulingPattern("@daily", dialect="unix")
DAILY_DATA = {"kind": "pattern", "text": "@daily", "dialect": "unix"}
CLOSED = Holidays("2027-01-01", weekdays="sun", when_holiday="next")
CLOSED_DATA = {"dates": ["2027-01-01"], "weekdays": ["sun"], "when_holiday": "next"}

# Users' databases hold this data: add to the format, but never change what is here.
STORED = [
    (DAILY, DAILY_DATA),
    (as_timetable("@reboot"), {"kind": "at_start"}),
    (Every(90), {"kind": "every", "interval": 90.0, "start": None}),
    (
        Every(0.5, start=berlin("2027-10-31 02:30").replace(fold=1)),
        {"kind": "every", "interval": 0.5, "start": "2027-10-31T02:30:00+01:00"},
    ),
    (At(datetime(2027, 1, 2, 9)), {"kind": "at", "moment": "2027-01-02T09:00:00"}),
    (At(datetime(2027, 10, 31, 2, fold=1)), {"kind": "at", "moment": "2027-10-31T02:00:00[fold]"}),
    (
        RRule("freq=daily", start=datetime(2027, 1, 1, tzinfo=tz.tzoffset(None, 3600))),
        {"kind": "rrule", "rule": "FREQ=DAILY", "start": "2027-01-01T00:00:00", "timezone": 3600},
    ),
    (
        RunTime(
            Period(at="18:00:30", dates="2027-05-05", when_holiday="ignore"),
            Period("22:00", "06:00", every=600, let_run=True, nth_weekdays=(-1, "fri")),
            Period(repeat=60),
            weekdays="mon",
            ultimos=0,
            months="jan",
            holidays=CLOSED,
            when_holiday="previous",
            once=True,
            timezone="Asia/Tokyo",
        ),
        {
            "kind": "run_time",
            "periods": [
                {"at": "18:00:30", "when_holiday": "ignore", "dates": ["2027-05-05"]},
                {"begin": "22:00", "end": "06:00", "every": 600.0, "let_run": True}
                | {"nth_weekdays": [[-1, "fri"]]},
                {"begin": "00:00", "end": "24:00", "repeat": 60.0},
            ],
            "days": {"weekdays": ["mon"], "monthdays": [-1], "months": [1]},
            "holidays": CLOSED_DATA,
            "when_holiday": "previous",
            "once": True,
            "timezone": "Asia/Tokyo",
        },
    ),
    (DAILY | "@reboot", {"kind": "any_of", "triggers": [DAILY_DATA, {"kind": "at_start"}]}),
    (
        DAILY.bounded(end=datetime(2028, 1, 1, tzinfo=UTC), count=2),
        {"kind": "bounded", "trigger": DAILY_DATA, "count": 2}
        | {"start": None, "end": "2028-01-01T00:00:00+00:00"},
    ),
    (
        DAILY.substituted(DAILY, end=date(2027, 1, 1)),
        {"kind": "substituted", "trigger": DAILY_DATA, "substitute": DAILY_DATA}
        | {"start": None, "end": "2027-01-02T00:00:00"},
    ),
    (
        DAILY.with_holidays(CLOSED),
        {"kind": "on_holidays", "trigger": DAILY_DATA, "holidays": CLOSED_DATA},
    ),
]


@pytest.mark.parametrize(("trigger", "data"), STORED, ids=[data["kind"] for _, data in STORED])
def test_trigger_survives_being_stored_or_pickled(trigger, data):
    times = upcoming(trigger, "2027-01-01")
    assert json.loads(json.dumps(trigger.to_data())) == data
    for copy in (from_data(data), pickle.loads(pickle.dumps(trigger))):
        assert {copy} == {trigger}
        assert upcoming(copy, "2027-01-01") == times
        assert copy.describe()


def test_stored_rule_that_has_no_times_can_still_be_read():
    rule = "FREQ=WEEKLY;BYDAY=MO,WE;BYSETPOS=1;UNTIL=20270305"
    data = {"kind": "rrule", "rule": rule, "start": "2027-03-02T00:00:00", "timezone": None}
    assert upcoming(from_data(data), "2027-01-01") == []


def test_used_window_with_packaged_holidays_can_be_pickled():
    window = Window("09:00", "17:00", holidays=holidays.Germany())
    assert window.span(1.8e9, UTC)
    assert {pickle.loads(pickle.dumps(window))} == {window}


class Never:
    def next_after(self, moment):
        return None


@pytest.mark.parametrize(
    ("trigger", "reason"),
    [
        (DAILY | Never(), "Never is code"),
        (DAILY.with_holidays(holidays.Germany()), "list of their dates"),
        (RunTime("09:00", timezone=tz.tzstr("CET-1CEST,M3.5.0,M10.5.0/3")), "no name"),
    ],
)
def test_what_cannot_be_written_down_says_why(trigger, reason):
    with pytest.raises(TypeError, match=reason):
        trigger.to_data()


@pytest.mark.parametrize("data", [{"kind": "os.system"}, {"kind": "every"}, {}, None])
def test_unknown_data_is_refused(data):
    with pytest.raises(ValueError, match="can't read"):
        from_data(data)
