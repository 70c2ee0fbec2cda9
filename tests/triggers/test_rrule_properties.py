"""Random rules against a plain reading of RFC 5545, section 3.3.10, that tries every day."""

import random
from bisect import bisect_right
from calendar import isleap, monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby, product

import pytest

from chainsched import RRule

NAMES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
SECONDS = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
DAYS_TRIED = {"YEARLY": 5000, "MONTHLY": 1500, "WEEKLY": 500, "DAILY": 400}
DAYS_TRIED |= {"HOURLY": 30, "MINUTELY": 2, "SECONDLY": 0.05}


def week_of(day, rule):
    """Return the year that has most of the day's week, and its numbers from that year's ends."""
    middle = day + timedelta(3 - (day.weekday() - NAMES.index(rule["WKST"])) % 7)
    passed, left = (
        (middle - date(middle.year, 1, 1)).days,
        (date(middle.year, 12, 31) - middle).days,
    )
    return middle.year, {passed // 7 + 1, -(left // 7) - 1}


def period_of(moment, rule):
    day = moment.date()
    match rule["FREQ"]:
        case "YEARLY":
            return week_of(day, rule)[0] if "BYWEEKNO" in rule else day.year
        case "MONTHLY":
            return day.year * 12 + day.month
        case "WEEKLY":
            return (day.toordinal() - 1 - NAMES.index(rule["WKST"])) // 7
        case frequency:
            return (moment - datetime.min) // timedelta(seconds=SECONDS.get(frequency, 86400))


def has_day(day, rule, start):
    in_month = day.day, day.day - monthrange(day.year, day.month)[1] - 1
    number = day.timetuple().tm_yday
    in_year = number, number - 366 - isleap(day.year)
    ahead, back = in_month if rule["FREQ"] == "MONTHLY" or "BYMONTH" in rule else in_year
    name = NAMES[day.weekday()]
    facts = {
        "BYMONTH": {day.month},
        "BYWEEKNO": week_of(day, rule)[1],
        "BYYEARDAY": set(in_year),
        "BYMONTHDAY": set(in_month),
        "BYDAY": {name, f"{(ahead + 6) // 7}{name}", f"{back // 7}{name}"},
    }
    if any(part in rule and values.isdisjoint(rule[part]) for part, values in facts.items()):
        return False
    if rule.keys() & {"BYYEARDAY", "BYMONTHDAY", "BYDAY"}:
        return True
    if rule["FREQ"] == "WEEKLY" or "BYWEEKNO" in rule:
        return day.weekday() == start.weekday()
    if rule["FREQ"] == "YEARLY" and "BYMONTH" not in rule and day.month != start.month:
        return False
    return rule["FREQ"] not in ("YEARLY", "MONTHLY") or day.day == start.day


def read_plainly(rule, start, end):
    unit = SECONDS.get(rule["FREQ"], 86400)
    hours = rule.get("BYHOUR", range(24) if unit <= 3600 else [start.hour])
    minutes = rule.get("BYMINUTE", range(60) if unit <= 60 else [start.minute])
    seconds = rule.get("BYSECOND", range(60) if unit == 1 else [start.second])
    times = [time(*clock) for clock in sorted(product(hours, minutes, seconds))]
    margin = timedelta({"YEARLY": 372, "MONTHLY": 31, "WEEKLY": 7}.get(rule["FREQ"], 0))
    first, last = start.date() - margin, end.date() + margin
    days = (first + timedelta(n) for n in range((last - first).days + 1))
    moments = (
        datetime.combine(day, at) for day in days if has_day(day, rule, start) for at in times
    )
    if unit < 3600:
        moments = (one for one in moments if start - timedelta(hours=1) < one)
    found = []
    for period, group in groupby(moments, lambda moment: period_of(moment, rule)):
        members = list(group)
        if members[0] - margin > end:
            break
        if (period - period_of(start, rule)) % rule["INTERVAL"] == 0:
            for index, moment in enumerate(members):
                places = {index + 1, index - len(members)}
                if start <= moment <= end and places & set(rule.get("BYSETPOS", places)):
                    found.append(moment)
    return found[: rule.get("COUNT")]


def random_rule(rng, frequency):
    numbered = ["1MO", "-1FR", "2TU", "5SA", "-5TH", "53TH", "-53WE", "20SU"]
    choices = {
        "BYMONTH": (0.2, [1, 2, 6, 12]),
        "BYWEEKNO": (0.6 * (frequency == "YEARLY"), [1, 2, 20, 52, 53, -1, -2, -52, -53]),
        "BYYEARDAY": (0.1, [1, 2, 60, 365, 366, -1, -3, -366]),
        "BYMONTHDAY": (0.15, [1, 2, 3, 29, 30, 31, -1, -2, -31]),
        "BYDAY": (0.6, NAMES + numbered * (frequency in ("YEARLY", "MONTHLY"))),
        "BYHOUR": (0.25, [0, 9, 10, 23]),
        "BYMINUTE": (0.25, [0, 1, 30, 59]),
        "BYSECOND": (0.25, [0, 7, 30, 59]),
        "BYSETPOS": (0.35, [1, 2, 3, -1, -2, 9]),
    }
    rule = {
        "FREQ": frequency,
        "INTERVAL": rng.choice([1, 1, 2, 3, 6, 7]),
        "WKST": rng.choice(NAMES),
    }
    for part, (chance, values) in choices.items():
        if rng.random() < chance:
            rule[part] = rng.sample(values, rng.randint(1, 4))
    return rule | ({"COUNT": rng.randint(1, 9)} if rng.random() < 0.25 else {})


def check_a_rule(rng, frequency):
    rule = random_rule(rng, frequency)
    start = datetime(rng.choice([1969, 2010, 2021, 2027, 2096]), 1, 1, 9, 29, 30)
    start += timedelta(rng.choice([rng.randint(-4, 4), rng.randrange(366)]))
    end = start + timedelta(DAYS_TRIED[frequency])
    expected = read_plainly(rule, start, end)
    text = ";".join(
        f"{part}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for part, value in rule.items()
    )
    try:
        trigger = RRule(text, start=start)
    except ValueError as error:
        assert "never fires" in str(error) and not expected, (text, start)
        return
    anywhere = (start + (end - start) * rng.uniform(-0.1, 1) for _ in range(20))
    for moment in [start - timedelta(seconds=1), *expected[:40], *anywhere]:
        due = trigger.next_after(moment.replace(tzinfo=UTC))
        found = [due.replace(tzinfo=None)] if due and due <= end.replace(tzinfo=UTC) else []
        assert found == expected[bisect_right(expected, moment) :][:1], (text, start, moment)


@pytest.mark.parametrize("frequency", DAYS_TRIED)
def test_rules_agree_with_a_plain_reading_of_the_standard(frequency):
    rng = random.Random(frequency)
    for _ in range(15 if frequency == "SECONDLY" else 50):
        check_a_rule(rng, frequency)
