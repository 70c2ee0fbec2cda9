import random
from bisect import bisect_left, bisect_right
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from dateutil import tz

from chainsched.triggers import fields
from chainsched.triggers.pattern import DIALECTS, InvalidPatternError, SchedulingPattern

CHANGES = [
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("Europe/Dublin", "2024-10-27"),
    ("America/Havana", "2024-03-10"),  # Midnight is skipped.
    ("America/Havana", "2024-11-03"),
    ("America/Santiago", "2024-04-07"),  # The day before comes back.
    ("Australia/Lord_Howe", "2024-04-07"),  # By half an hour.
    ("Australia/Lord_Howe", "2024-10-06"),
    ("Antarctica/Troll", "2024-10-27"),  # By two hours.
    ("Pacific/Apia", "2011-12-30"),  # A whole day is skipped.
    ("Asia/Kathmandu", "2024-02-29"),
]


def random_field(rng, size):
    first, last, step = rng.randrange(size), rng.randrange(size), rng.randint(2, size // 2)
    span = [value % size for value in range(first, last + 1 + size * (last < first))]
    return rng.choice(
        [
            ("*", range(size)),
            (f"*/{step}", range(0, size, step)),
            (f"{first % 4},{last}", [first % 4, last]),
            (f"{first}-{last}", span),
            (f"{first}-{last}/{step}", span[::step]),
        ]
    )


def watch_the_clock(readings, minutes, hours, weekdays, elapsed):
    """Yield the instants that a daemon that wakes each minute would fire at."""
    latest = readings[0][1]
    for instant, wall in readings[1:]:
        passed = [wall] if elapsed else []
        while not elapsed and latest < wall:
            latest += timedelta(minutes=1)
            passed.append(latest)
        if any(
            t.minute in minutes and t.hour in hours and t.isoweekday() % 7 in weekdays
            for t in passed
        ):
            yield instant


@pytest.mark.parametrize("make_zone", [ZoneInfo, tz.gettz])
@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_search_agrees_with_watching_the_clock(name, day, make_zone):
    rng, zone = random.Random(name + day), make_zone(name)
    first = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) - 3 * 86400
    instants = range(first, first + 6 * 86400, 60)
    readings = [
        (t, datetime.fromtimestamp(t, ZoneInfo(name)).replace(tzinfo=None)) for t in instants
    ]
    for _ in range(12):
        texts, allowed = zip(*(random_field(rng, size) for size in (60, 24, 7)), strict=True)
        pattern = SchedulingPattern("{} {} * * {}".format(*texts))
        elapsed = "*" in texts[0] + texts[1]
        expected = list(watch_the_clock(readings, *map(set, allowed), elapsed))
        for now in [
            *expected[:: len(expected) // 60 + 1],
            *rng.sample(range(first, instants[-1]), 60),
        ]:
            moment = datetime.fromtimestamp(now, zone)
            if not expected or not expected[0] < now < expected[-1]:
                continue
            later, earlier = bisect_right(expected, now), bisect_left(expected, now) - 1
            assert pattern.next_after(moment).timestamp() == expected[later], (pattern, moment)
            assert pattern.previous_before(moment).timestamp() == expected[earlier], (
                pattern,
                moment,
            )
            assert pattern.matches(moment) == (expected[later - 1] == now - now % 60)


@pytest.mark.parametrize(
    "field", [fields.SECOND, fields.HOUR, fields.MONTHDAY, fields.MONTH, fields.WEEKDAY]
)
def test_ranges_expand_by_counting_round_the_field(field):
    low, high, _ = fields.whole(field)
    circle, rng = [*range(low, high + 1)] * 2, random.Random(1)
    for _ in range(400):
        first, last, step = rng.randint(low, high), rng.randint(low, high), rng.randint(1, 7)
        span = circle[first - low : circle.index(last, first - low) + 1]
        assert fields.values(field, f"{first}-{last}/{step}") == sorted(span[::step])


def test_mangled_patterns_work_or_raise_only_invalid_pattern_error():
    rng = random.Random(7)
    pieces = [*"*?,-/#LW|@ 0159_+\0\u0663\u00b2\u017f", "31", "2030", "fri", "FEB", "9" * 30, ""]
    seeds = [
        "*/5 9-17 * * mon-fri",
        "0 0 12 L-3 * ? 2030",
        "0 0 15W 1,6 *",
        "0 0 0 ? * 6#3",
        "@daily",
    ]
    now = datetime(2027, 1, 1, tzinfo=UTC)
    for _ in range(5000):
        text = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(text))
            text[place] = rng.choice(pieces) + rng.choice(["", text[place]])
        with suppress(InvalidPatternError):
            pattern = SchedulingPattern("".join(text), dialect=rng.choice(DIALECTS))
            assert pattern.describe()
            assert pattern.next_after(now) or pattern.previous_before(now)
