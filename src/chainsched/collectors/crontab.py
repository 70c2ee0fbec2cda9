"""Reads the text of a crontab, Unix's, cron4j's or supercronic's, into a table."""

import os
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple, get_args

from chainsched._values import printable, zone_of
from chainsched.collectors.base import TaskTable
from chainsched.collectors.commands import (
    Command,
    cron4j_command,
    has_bare_percent,
    is_cron4j,
    refuse_user_column,
    supercronic_command,
    system_command,
    unix_command,
)
from chainsched.tasks.naming import bounded
from chainsched.triggers.base import Timetable
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.go_duration import DURATION
from chainsched.triggers.parsing import NeverMatchesError
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.simple import Never
from chainsched.types import CrontabDialect

DIALECTS = get_args(CrontabDialect)
MAX_LINES = 50_000
MAX_LINE = 10_000
MAX_VARIABLES = 200

_DAY = r"(?i:(?:sun|mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?)(?:day)?)"
# A sixth word that reads as a day of the week is no command: the first was the seconds.
_SIXTH = rf"(?:[*?]|H(?:\(\w+-\w+\))?|(?:\d+|{_DAY})L?)(?:[-,/#](?:\d+|{_DAY})L?)*"
_ZONE = r"(?:(?:CRON_)?TZ=(\S+)\s+)?"


def _entry(last_fields: str) -> re.Pattern[str]:
    """Match a line's zone, its patterns and its command."""
    one = rf"(?:(?i:@every)\s+\S+|@\w+|[^\s|]+(?:\s+[^\s|]+){{4}}(?:\s+{last_fields})?)(?![^\s|])"
    return re.compile(rf"{_ZONE}(?=[\d*?@]|H\b)({one}(?:\s*\|\s*{one})*)\s*(.*)")


_ENTRY = _entry(_SIXTH)
_ENTRY_WITH_YEAR = _entry(rf"{_SIXTH}(?:\s+[*?\d][-,/*\d]*)?")
_YEAR = re.compile(r"\d{4}[-,/\d]*")
_TIME_FIELD = re.compile(r"(?:[*?\dL][-,/#*\dL]*)(?!\S)")
_VARIABLE = re.compile(r"""(["']?)([^\s="'*@]+)\1\s*=\s*(.*)""")


class CrontabError(ValueError):
    """A crontab has bad lines. `problems` has a message for each, which starts with `file:line`."""

    @property
    def problems(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        return "\n".join(self.problems)


class _Line(NamedTuple):
    when: str
    trigger: Timetable
    zone: str | None
    command: Command


def parse_crontab(text: str, name: str, dialect: CrontabDialect | None = None) -> TaskTable:
    """Return the table that `text` describes; `name` is its file's, for errors and ids."""
    lines = re.split(r"\r\n?|\n", text.rstrip())
    if len(lines) > MAX_LINES:
        raise CrontabError(f"{name}: has {len(lines):,} lines, and the limit is {MAX_LINES:,}")
    if "\0" in text:
        number = next(number for number, line in enumerate(lines, 1) if "\0" in line)
        raise CrontabError(f"{name}:{number}: contains a NUL character; save the file as UTF-8")
    reader, problems = _Reader(dialect), []
    if dialect == "supercronic":
        reader.look_ahead(lines)
    for number, line in enumerate(lines, 1):
        try:
            reader.read(line.strip())
        except (TypeError, ValueError) as error:
            problems.append(printable(f"{name}:{number}: {error}"))
    if problems:
        raise CrontabError(*problems)
    return _table(reader.lines, name)


class _Reader:
    """Takes lines in order, and keeps the variables as they stand."""

    def __init__(self, dialect: CrontabDialect | None) -> None:
        self.lines: list[_Line] = []
        self._dialect = dialect
        self._entry = _ENTRY_WITH_YEAR if dialect == "supercronic" else _ENTRY
        self._variables: dict[str, str] = {}
        self._last_values: dict[str, str] = {}

    def look_ahead(self, lines: list[str]) -> None:
        """Have each variable hold from the top of the file, as supercronic does."""
        for line in map(str.strip, lines):
            if variable := self._variable(line):
                with suppress(ValueError):  # `read` reports it
                    self._assign(variable[2], variable[3])
        self._last_values = dict(self._variables)

    def read(self, line: str) -> None:
        if not line or line.startswith("#"):
            return
        if len(line) > MAX_LINE:
            raise ValueError(f"the line is over the limit of {MAX_LINE:,} characters; use a script")
        if variable := self._variable(line):
            self._assign(variable[2], variable[3])
        elif entry := self._entry.fullmatch(line):
            self._add(entry[1], " ".join(entry[2].split()), entry[3])
        else:
            # The line is not quoted, because a mistyped variable may hold a secret.
            raise ValueError("expected five time fields and a command, NAME=value, or a # comment")

    def _variable(self, line: str) -> re.Match[str] | None:
        has_zone = line.startswith(("TZ=", "CRON_TZ=")) and self._entry.fullmatch(line)
        return None if has_zone or line.startswith("#") else _VARIABLE.fullmatch(line)

    def _assign(self, name: str, value: str) -> None:
        if value.startswith(("'", '"')):
            if not value[1:].endswith(value[0]):
                raise ValueError(f"the value of {name} opens a quote and does not end with one")
            value = value[1:-1]
        if name == "CRON_TZ" and value:
            zone_of(value)
        if name not in self._variables and len(self._variables) >= MAX_VARIABLES:
            raise ValueError(f"{name} is over the limit of {MAX_VARIABLES} different variables")
        self._variables[name] = value

    def _add(self, zone: str | None, when: str, text: str) -> None:
        if zone:
            zone_of(zone)
        if self._dialect == "supercronic":
            self._refuse_passing_values()
        else:
            _refuse_year(when)
        _refuse_surplus_fields(when, text)
        if self._dialect != "system":
            refuse_user_column(text, self._variables)
        dialect = self._dialect or _dialect_of(when, text)
        trigger = _timetable(when, dialect)
        if not text or text.startswith("#"):
            raise ValueError(f'there is no command after "{when}"')
        _refuse_day_or_program(when)
        command = _COMMANDS[dialect](text, self._variables)
        zone = zone or self._variables.get("CRON_TZ") or None
        self.lines.append(_Line(when, trigger, zone, command))

    def _refuse_passing_values(self) -> None:
        for name, last in self._last_values.items():
            if self._variables[name] != last:
                raise ValueError(
                    f"{name} is set again below: supercronic gives this line the later value, and "
                    "cron the earlier; set it once, or on the line itself"
                )


_COMMANDS = {
    "unix": unix_command,
    "system": system_command,
    "cron4j": cron4j_command,
    "supercronic": supercronic_command,
}


def _timetable(when: str, dialect: CrontabDialect) -> Timetable:
    try:
        return as_timetable(when, "unix" if dialect == "system" else dialect)
    except NeverMatchesError as error:
        if "|" in when:
            raise
        return Never(error.reason)  # the usual way to switch a line off


def _dialect_of(when: str, command: str) -> CrontabDialect:
    """Tell a line's dialect, or refuse a line that the two would run differently."""
    if is_cron4j(command):
        return "cron4j"
    for pattern in when.split("|"):
        fields = pattern.split()
        if _may_end_in_a_year(fields):
            raise ValueError(
                f'"{when}" could begin with seconds, or end with a year as in supercronic; '
                'for seconds write its last field as "?", and for a year pass dialect="supercronic"'
            )
        if len(fields) > 4 and fields[-3][0] not in "*?" and fields[-1][0] not in "*?":
            raise ValueError(
                f'"{when}" restricts both day fields; pass dialect="unix" to run when either '
                'holds, or dialect="cron4j" to run when both do'
            )
    if has_bare_percent(command):
        raise ValueError(
            'a bare % starts the standard input with dialect="unix", and is only a character with '
            'dialect="cron4j"; pass one of them, or write \\% for the character'
        )
    return "unix"


def _may_end_in_a_year(fields: list[str]) -> bool:
    if len(fields) != 6 or not fields[5].startswith("*"):
        return False
    # "*/10 * * * * *" is the usual way to write "every 10 seconds".
    is_interval = fields[0].startswith("*") and set(fields[1:]) == {"*"}
    return not is_interval and SchedulingPattern.validate(" ".join(fields[:5]), dialect="unix")


def _refuse_year(when: str) -> None:
    """It would be read as a day of the week."""
    fields = when.rpartition("|")[2].split()
    if len(fields) == 6 and _YEAR.fullmatch(fields[5]):
        raise ValueError(f'"{when}" ends with a year; leave it out, or pass dialect="supercronic"')


def _refuse_surplus_fields(when: str, command: str) -> None:
    """Refuse what belongs to the times, and would be run as the command."""
    if when.lower().startswith("@every") and (
        more := DURATION.fullmatch(command.partition(" ")[0])
    ):
        raise ValueError(f'"{more[0]}" after "{when}" is no command; write "{when}{more[0]}"')
    if surplus := _TIME_FIELD.match(command):
        raise ValueError(
            f'"{surplus[0]}" after "{when}" is one more time field, not a command; '
            'a line has five, or six with the seconds first; a year needs dialect="supercronic"'
        )


def _refuse_day_or_program(when: str) -> None:
    fields = when.rpartition("|")[2].split()
    if len(fields) == 6 and fields[-1].isalpha():
        raise ValueError(
            f'"{fields[-1]}" could be the day of a pattern with seconds, or a program; '
            "write the day as a number, or the program with its path"
        )


def _table(lines: list[_Line], name: str) -> TaskTable:
    """Give lines that share a command ids of their own.

    Numbered in order, they would hand their state to each other when one is inserted or deleted.
    These ids depend on the text alone, so that all processes that share a store agree on them.
    """
    table = TaskTable()
    uses = Counter(line.command.label for line in lines)
    taken: Counter[str] = Counter()
    for when, trigger, zone, command in lines:
        place = " ".join(filter(None, (when, zone, command.user)))
        text = getattr(command.task, "command_line", command.label)
        special, as_text = (bounded(f"{name}:{it} [{place}]") for it in (command.label, text))
        taken[special] += 1
        number = f"#{taken[special]}" * (taken[special] > 1)
        # A line keeps its state when it gains its first double, or loses its last.
        id, formerly = None, [special]
        if uses[command.label] > 1:
            id, formerly = special + number, [as_text + number, bounded(command.label)]
            # By the id that it has alone, since other times would cost it its state.
            trigger = trigger.seeded(f"{os.path.basename(name)}:{command.label}")
        table.add(trigger, command.task, id=id, formerly=formerly, timezone=zone, args=command.args)
    return table
