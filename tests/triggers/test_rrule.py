import random
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from itertools import islice

import pytest
from dateutil.rrule import rrulestr
from triggers.support import berlin, days_where, on, upcoming, year_of

from chainsched.triggers.rrule import RRule

START = datetime(2020, 1, 31, 9, 30)


@pytest.mark.parametrize(
    "text",
    [
        "FREQ=SECONDLY;INTERVAL=97",
        "FREQ=MINUTELY;INTERVAL=50;BYHOUR=9,10",
        "FREQ=HOURLY;INTERVAL=5;BYDAY=MO;BYMINUTE=0,45",
        "FREQ=DAILY;INTERVAL=10;BYHOUR=6,18",
        "FREQ=WEEKLY;INTERVAL=2;BYDAY=SU,TU;WKST=SU",
        "FREQ=WEEKLY;BYDAY=MO,WE,SA;BYSETPOS=2",
        "FREQ=MONTHLY",
        "FREQ=MONTHLY;INTERVAL=5;BYMONTHDAY=1,-1;BYHOUR=1",
        "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
        "FREQ=YEARLY",
        "FREQ=YEARLY;INTERVAL=3;BYMONTH=3,4",
        "FREQ=YEARLY;BYWEEKNO=1,53;BYDAY=MO",
        "FREQ=YEARLY;BYYEARDAY=-1,60",
        "FREQ=DAILY;COUNT=40",
        "FREQ=WEEKLY;UNTIL=20210101T093000",
    ],
)
def test_rule_agrees_with_dateutil_from_any_moment(text):
    expected = [due.replace(tzinfo=UTC) for due in islice(rrulestr(text, dtstart=START), 80)]
    rule, rng = RRule(text, start=START), random.Random(1)
    moments = [expected[0] + (expected[-1] - expected[0]) * rng.uniform(-0.1, 1) for _ in range(60)]
    for moment in [*expected[:-1], *moments]:
        assert rule.next_after(moment) == expected[bisect_right(expected, moment)]
    assert (rule.next_after(expected[-1]) is None) == (len(expected) < 80)


@pytest.mark.parametrize(
    ("text", "start", "days"),
    [
        ("WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=1", "2027-03-02", "2027-03-08 2027-03-15"),
        ("WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2;COUNT=2", "2027-03-02", "2027-03-03 2027-03-10"),
        ("WEEKLY;BYDAY=SU,WE;BYSETPOS=1;WKST=SU", "2027-03-02", "2027-03-07"),
        (
            "YEARLY;BYWEEKNO=53;BYDAY=TU,SA;INTERVAL=6",
            "2010-01-02",
            "2010-01-02 2015-12-29 2016-01-02",
        ),
        (
            "YEARLY;BYWEEKNO=1;BYDAY=MO,TU;INTERVAL=3",
            "2024-12-31",
            "2024-12-31 2028-01-03 2028-01-04 2030-12-30",
        ),
        ("YEARLY;BYWEEKNO=1;BYDAY=MO,FR;BYSETPOS=1", "2024-06-01", "2024-12-30 2025-12-29"),
        ("YEARLY;BYWEEKNO=-53;BYDAY=MO", "2025-06-01", "2025-12-29 2031-12-29"),
        ("YEARLY;BYWEEKNO=53;BYDAY=SA", "2021-06-01", "2027-01-02"),
        ("YEARLY;BYWEEKNO=20", "2027-05-18", "2027-05-18 2028-05-16"),
        ("MONTHLY;BYDAY=1MO,50MO", "2027-03-01", "2027-03-01 2027-04-05"),
    ],
)
def test_rule_follows_the_standard_where_dateutil_does_not(text, start, days):
    rule = RRule(f"FREQ={text}", start=datetime.fromisoformat(start))
    assert upcoming(rule, "2000-01-01", len(days.split())) == [
        f"{day} 00:00" for day in days.split()
    ]


@pytest.mark.parametrize("text", ["DAILY", "WEEKLY", "MONTHLY", "YEARLY", "YEARLY;BYWEEKNO=1,-1"])
@pytest.mark.parametrize("more", ["", ";BYSETPOS=-1", ";INTERVAL=1000000000"])
def test_rule_ends_with_the_calendar(text, more):
    rule = RRule(f"FREQ={text}{more}", start=datetime(2027, 1, 4))
    assert rule.next_after(datetime(9998, 12, 31, 12, tzinfo=UTC)) is None


def test_a_year_of_a_rule_keeps_to_the_wall_clock():
    rule = RRule("FREQ=WEEKLY;INTERVAL=2", start=datetime(1990, 1, 5, 9))
    days = days_where(lambda day: (day - date(1990, 1, 5)).days % 14 == 0)
    assert year_of(rule) == on(days, "09:00")


def test_rule_fires_once_in_the_hour_that_changes():
    rule = RRule("FREQ=DAILY", start=datetime(2020, 1, 1, 2, 30))
    assert upcoming(rule, "2027-03-28", 1) == ["2027-03-28 03:00"]
    assert upcoming(rule, "2027-10-31", 2) == ["2027-10-31 02:30", "2027-11-01 02:30"]


def test_old_rule_is_not_walked_from_its_start():
    rule = RRule("FREQ=SECONDLY", start=datetime(1900, 1, 1))
    assert rule.next_after(berlin("2027-01-01")) == berlin("2027-01-01 00:00:01")


def test_text_may_hold_the_start_and_an_end_in_utc():
    rule = RRule(
        "DTSTART;TZID=America/New_York:20270101T090000\nRRULE:FREQ=DAILY;UNTIL=20270102T140000Z"
    )
    assert upcoming(rule, "2026-01-01") == ["2027-01-01 15:00", "2027-01-02 15:00"]


def test_threads_can_share_a_rule():
    rule = RRule("FREQ=HOURLY", start=START)
    moments = [START.replace(tzinfo=UTC) + timedelta(hours=n) for n in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rule.next_after, moments[:-1])) == moments[1:]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30;BYHOUR=23", "never fires"),
        ("FREQ=MONTHLY;INTERVAL=12;BYMONTH=2", "never fires"),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MO", "never fires"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=10", "never fires"),
        ("FREQ=SECONDLY;BYSETPOS=2", "never fires"),
        ("FREQ=MONTHLY;BYDAY=50MO", "never fires"),
        ("FREQ=DAILY;UNTIL=20190101", "never fires"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL"),
        ("FREQ=DAILY;BYHOUR=24", "0 to 23"),
        ("FREQ=DAILY;COUNT=1000000", "100,000"),
        ("FREQ=DAILY;COUNT=1;UNTIL=20300101", "keep one"),
        ("FREQ=DAILY;UNTIL=soon", "20301224T180000"),
        ("FREQ=DAYLY", 'did you mean "DAILY"'),
        ("FREQ=WEEKLY;BYDAYS=MO", 'did you mean "BYDAY"'),
        ("RRULE:FREQ=DAILY\nEXDAT:20300101T000000", 'did you mean "EXDATE"'),
        ("DTSTART:20300101T000000\nRRULE:FREQ=DAILY", "one start"),
    ],
)
def test_bad_rule_is_refused_with_the_way_out(text, message):
    with pytest.raises(ValueError, match=message):
        RRule(text, start=START)


@pytest.mark.parametrize("frequency", ["MONTHLY", "YEARLY"])
def test_plain_and_numbered_weekdays_add_up(frequency):
    rule = RRule(f"FREQ={frequency};BYDAY=MO,1FR", start=datetime(2020, 1, 1, 9))

    def is_chosen(day):
        is_first = day.day <= 7 and (frequency == "MONTHLY" or day.month == 1)
        return day.weekday() == 0 or (day.weekday() == 4 and is_first)

    assert year_of(rule) == on(days_where(is_chosen), "09:00")
    with pytest.raises(ValueError, match="numbered BYDAY"):
        RRule("FREQ=WEEKLY;BYDAY=2TU", start=datetime(2020, 1, 1))
