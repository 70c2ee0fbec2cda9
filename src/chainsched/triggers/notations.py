"""Schedules in notations that are not read here: what each is, and how to write it instead."""

import re
from collections.abc import Callable
from datetime import datetime

from chainsched.triggers.pattern import SchedulingPattern
from chainsched.types import Dialect

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_AMOUNT = rf"(\d{{1,9}}) ?({_UNIT})(?![a-z])"
_SPAN = rf"(?:{_AMOUNT} ?)+"
_ISO_SPAN = r"P(?:\d{1,9}[WD])*(?:T(?:\d{1,9}[HMS])+)?"

_DAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_VALUES = r"[\d*][\d*,./]*"
_ON_CALENDAR = re.compile(
    rf"(?ai)(?:(?P<weekday>{_DAY}(?:(?:,|\.\.|-){_DAY})*),? )?"
    rf"(?:(?:(?P<year>{_VALUES})-)?(?P<month>{_VALUES})(?P<day>[-~]{_VALUES}) )?"
    rf"(?:(?P<hour>{_VALUES}):(?P<minute>{_VALUES})(?::(?P<second>{_VALUES}))? )?"
    r"(?:(?P<zone>UTC|[a-z]+/[\w/+-]+) )?"
)
_SYSTEMD_WORDS = {
    "minutely": "* * * * *",
    "hourly": "@hourly",
    "daily": "@daily",
    "weekly": "0 0 * * mon",
    "monthly": "@monthly",
    "quarterly": "0 0 1 */3 *",
    "semiannually": "0 0 1 */6 *",
    "yearly": "@yearly",
    "annually": "@yearly",
}
_A_PATTERN = 'write a pattern such as "30 9 * * mon-fri"'


def recognised(text: str, dialect: Dialect) -> str | None:
    """For a text that is no pattern: return what it is and the way out, if that is known."""
    line = " ".join(text.split())
    for shape, advise in _NOTATIONS:
        if (match := re.fullmatch(shape, line)) and (advice := advise(match, dialect)):
            return advice
    lines = [it.strip() for it in text.splitlines() if it.strip()[:1] not in ("", "#")]
    joined = "|".join(lines)
    if "\n" in text.strip() and SchedulingPattern.validate(joined, dialect=dialect):
        return f'a list of patterns, as in Jenkins; write "{joined}"'
    return None


def _write(pattern: str, own: Dialect, dialect: Dialect) -> str:
    """Name the dialect that a pattern is in only if the reader's would make a difference."""
    meant, read = (
        SchedulingPattern.validate(pattern, dialect=it)
        and SchedulingPattern(pattern, dialect=it).describe()
        for it in (own, dialect)
    )
    if not meant:
        return _A_PATTERN
    return f'write "{pattern}"' + ("" if read == meant else f' with dialect="{own}"')


def _every(text: str) -> str:
    """Return the `@every` for all amounts in the text, be they "5 minutes" or "1H30M"."""
    amounts = re.findall(_AMOUNT, text.lower())
    minutes, seconds = divmod(sum(int(n) * _SECONDS[unit[0]] for n, unit in amounts), 60)
    parts = zip((*divmod(minutes, 60), seconds), "hms", strict=True)
    return '"@every ' + ("".join(f"{n}{unit}" for n, unit in parts if n) or "90s") + '"'


def _systemd(match: re.Match[str], dialect: Dialect) -> str | None:
    key, value = match.groups()
    what = "in the notation of systemd's OnCalendar"
    if pattern := _SYSTEMD_WORDS.get(value.lower()):
        return f"{what}; {_write(pattern, 'cron4j', dialect)}"
    found = _ON_CALENDAR.fullmatch(value + " ")
    if not found or found["zone"] == value:
        return f"{what}; {_A_PATTERN}" if key else None
    if not (key or found["day"] or found["weekday"] or re.search("[*,./]", value)):
        what = "a time of day"
    given = {name: it.replace("..", "-") for name, it in found.groupdict().items() if it}
    second, minute, hour = (given.get(name, "0") for name in ("second", "minute", "hour"))
    month, weekday, year = (given.get(name, "*") for name in ("month", "weekday", "year"))
    day = given.get("day", "-*")
    day = f"L-{int(day[1:]) - 1}" if re.fullmatch(r"~\d\d?", day) else day.removeprefix("-")
    words = [second, minute, hour, day.replace("L-0", "L"), month, weekday.lower(), year]
    if year == "*":
        words = words[not second.strip("0") : -1]
    pattern = re.sub(r"\b0(?=\d)", "", " ".join(words))
    zone = f"CRON_TZ={given['zone']} " if "zone" in given else ""
    return f"{what}; {_write(zone + pattern, 'cron4j' if year == '*' else 'quartz', dialect)}"


def _aws_cron(match: re.Match[str], dialect: Dialect) -> str:
    way = _write(f"CRON_TZ=UTC 0 {match[1]}", "quartz", dialect)
    return f"a cron expression of AWS, with the year last and in UTC by default; {way}"


def _bare_aws_cron(match: re.Match[str], dialect: Dialect) -> str | None:
    is_one = SchedulingPattern.validate(f"0 {match[1]}", dialect="quartz")
    return _aws_cron(match, dialect) if is_one else None


def _iso_interval(match: re.Match[str], dialect: Dialect) -> str:
    what, parts = "a repeating interval of ISO 8601", match[2].upper().split("/")
    if not (span := next((it for it in parts if re.fullmatch(_ISO_SPAN, it)), None)):
        return f'{what}; write a pattern such as "0 9 1 * *", or use Every or RRule'
    bounds = ["start=..."] * (len(parts) > 1) + [f"count={match[1]}"] * bool(match[1])
    if not bounds:
        return f"{what}; write {_every(span)}"
    return f"{what}; write as_timetable({_every(span)}).bounded({', '.join(bounds)})"


def _moment(match: re.Match[str], dialect: Dialect) -> str | None:
    try:
        moment = datetime.fromisoformat(match[1])
    except ValueError:
        return None
    return f'a single moment; pass datetime.fromisoformat("{moment}"), or in TOML write it as at'


def _wrapped(match: re.Match[str], dialect: Dialect) -> str | None:
    if not SchedulingPattern.validate(match[1], dialect=dialect):
        return None
    return f'a pattern with the syntax of another file around it; write only "{match[1]}"'


def _crontab_line(match: re.Match[str], dialect: Dialect) -> str | None:
    if not SchedulingPattern.validate(match[1], dialect=dialect):
        return None
    return f'a line of a crontab; write only "{match[1]}", or pass its file to schedule_file()'


_NOTATIONS: list[tuple[str, Callable[[re.Match[str], Dialect], str | None]]] = [
    (
        r"(?i)\W?(?:BEGIN:V|DTSTART|RRULE|(?:\w+=\S+;)?FREQ=).*",
        lambda *_: (
            "a recurrence rule of iCalendar; pass it to RRule(), or in TOML write it as rrule"
        ),
    ),
    (r"(?i)rate ?\((.*)\)", lambda it, _: f"a rate expression of AWS; write {_every(it[1])}"),
    (r"(?i)cron ?\( ?((?:[^\s'\"]+ ){5}[^\s'\"]+) ?\)", _aws_cron),
    (r"((?:\S+ ){2}(?:\? \S+ \S+|\S+ \S+ \?) \S+)", _bare_aws_cron),
    (r"(?i)(?:at\()?(\d{4}-\d\d-\d\d[^)]*)\)?", _moment),
    (r"(?i)R(\d*)/(\S+)", _iso_interval),
    (rf"(?=.*\d){_ISO_SPAN}", lambda it, _: f"a duration of ISO 8601; write {_every(it[0])}"),
    (
        r"On(?:Unit(?:Ina|A)ctive|Active)Sec ?= ?(.*)",
        lambda it, _: f"an interval of a systemd timer; write {_every(it[1])}",
    ),
    (r"On(?:Boot|Startup)Sec ?=.*", lambda *_: 'a start-up time of systemd; write "@reboot"'),
    (r"(OnCalendar ?= ?)?(.+)", _systemd),
    (rf"(?i)(?:every )?{_SPAN}", lambda it, _: f"an interval; write {_every(it[0])}"),
    (rf"(?i)every ({_UNIT})", lambda it, _: f"an interval; write {_every('1' + it[1])}"),
    (
        r"(?i)(?:every|each|daily|weekly|monthly|at) .*",
        lambda *_: f'a schedule in words; {_A_PATTERN}, or an interval such as "@every 90s"',
    ),
    (
        r"crontab\(.*\)",
        lambda *_: (
            "a crontab() of Celery; write its minute, hour, day_of_month, month_of_year and "
            'day_of_week in that order, as in "30 9 * * mon-fri"'
        ),
    ),
    (r"""[^'"`“]*['"`“]([^'"`”]+)['"`”][^'"`]*""", _wrapped),
    (r"(?:- )?(?:cron|schedule): ([^:]+)", _wrapped),
    (
        r"(?:[\d*,/-]+ ){0,4}\d*~[\d/]*(?: \S+){0,4}",
        lambda *_: (
            "a pattern with the random ~ of OpenBSD and cronie; write H, or H(0-29) for 0~29"
        ),
    ),
    (r"((?:\S+ ){4}\S+|@\w+) (?:[/.~$][^|]*|[a-z]\w+ [-/.a-z][^|]*)", _crontab_line),
]
