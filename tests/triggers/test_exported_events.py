"""Events in the shapes in which Outlook, Google Calendar and Apple's Calendar export them."""

import json
import pickle
import random
import textwrap
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from chainsched import Predictor, RRule, config
from chainsched.testing import simulate
from chainsched.triggers.ical.events import MAX_DATES, MAX_LENGTH
from chainsched.triggers.ical.windows_zones import WINDOWS_ZONES
from chainsched.triggers.storage import from_data

OUTLOOK = """\
BEGIN:VCALENDAR
PRODID:-//Microsoft Corporation//Outlook 16.0 MIMEDIR//EN
BEGIN:VTIMEZONE
TZID:W. Europe Standard Time
BEGIN:STANDARD
DTSTART:16011028T030000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
TZOFFSETFROM:+0200
TZOFFSETTO:+0100
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010325T020000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3
TZOFFSETFROM:+0100
TZOFFSETTO:+0200
END:DAYLIGHT
END:VTIMEZONE
BEGIN:VEVENT
DESCRIPTION:The rule was once
\t RRULE:FREQ=DAILY
DTSTART;TZID="W. Europe Standard Time":20270301T090000
EXDATE;TZID="W. Europe Standard Time":20270308T090000,202703
\t15T090000
RRULE:FREQ=WEEKLY;COUNT=6;BYDAY=MO
SUMMARY;LANGUAGE=en-us:Payroll\\, weekly
UID:1
BEGIN:VALARM
TRIGGER:-PT15M
SUMMARY:Reminder
END:VALARM
END:VEVENT
BEGIN:VEVENT
DTSTART;TZID="W. Europe Standard Time":20270323T140000
RECURRENCE-ID:20270322T080000Z
SUMMARY:Payroll\\, late
UID:1
END:VEVENT
END:VCALENDAR
"""
OUTLOOK_TIMES = ["03-01 08:00", "03-23 13:00", "03-29 07:00", "04-05 07:00"]
DAILY = "DTSTART;TZID=Europe/Berlin:20270301T090000 RRULE:FREQ=DAILY;COUNT=3"


def calendar(*events):
    blocks = (["BEGIN:VEVENT", *event.split(), "END:VEVENT"] for event in events)
    return "\r\n".join(
        ["BEGIN:VCALENDAR", *(it for block in blocks for it in block), "END:VCALENDAR"]
    )


def times(rule, zone=UTC):
    """Also holds that a store and a pickle keep them."""
    assert from_data(json.loads(json.dumps(rule.to_data()))) == rule
    assert hash(pickle.loads(pickle.dumps(rule))) == hash(rule)
    found = islice(Predictor(rule, datetime(2027, 1, 1, tzinfo=zone)), 20)
    return [f"{due:%m-%d %H:%M}" for due in found]


def test_an_outlook_series_has_its_deleted_and_its_moved_times():
    rule = RRule(OUTLOOK)
    assert times(rule) == OUTLOOK_TIMES
    assert "in Europe/Berlin, except 2027-03-08 09:00:00, " in rule.describe()


@pytest.mark.parametrize(
    "text",
    [
        OUTLOOK.replace("\n", "\r\n"),
        OUTLOOK.replace("\n", "\r\r\n"),
        OUTLOOK.replace("\n", "\r"),
        "\ufeff" + OUTLOOK,
        "\n" + textwrap.indent(OUTLOOK, "    "),
        textwrap.indent(OUTLOOK, "    ").lstrip(),
        OUTLOOK[OUTLOOK.index("BEGIN:VEVENT") : OUTLOOK.index("END:VCALENDAR")],
        OUTLOOK.replace('"', ""),
        OUTLOOK.replace("once\n\t RRULE:FREQ=DAILY", "once\nanother, never folded"),
        OUTLOOK.replace("W. Europe Standard Time", "(UTC+01:00) Amsterdam, Berlin, Bern"),
        OUTLOOK.replace("W. Europe Standard Time", "tzone://Microsoft/Custom"),
        OUTLOOK.replace('"W. Europe Standard Time"', "/mozilla.org/20070129_1/Europe/Berlin"),
    ],
    ids=range(12),
)
def test_however_it_is_saved_or_pasted_it_is_the_same(text):
    assert RRule(text) == RRule(OUTLOOK)


def test_each_windows_name_has_a_zone():
    for name, key in WINDOWS_ZONES.items():
        rule = RRule(f"DTSTART;TZID={name}:20270301T090000\nRRULE:FREQ=DAILY")
        assert rule.timezone == ZoneInfo("UTC" if name == "UTC" else key)


def test_a_zone_of_its_own_that_never_changes_is_an_offset():
    text = OUTLOOK.replace("W. Europe", "Custom").replace("+0200", "+0100")
    assert times(RRule(text))[-1] == "04-05 08:00"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("EXDATE:20270302T080000Z", ["03-01 08:00", "03-03 08:00"]),
        ("EXDATE:20270302T090000", ["03-01 08:00", "03-03 08:00"]),
        ("EXDATE;TZID=Asia/Tokyo:20270302T170000", ["03-01 08:00", "03-03 08:00"]),
        ("EXDATE;VALUE=DATE:20270301 EXDATE;VALUE=DATE:20270303", ["03-02 08:00"]),
        ("EXDATE:20270301,20270302 RDATE:20270303T080000Z", ["03-03 08:00"]),
        ("EXDATE:20270301,20270302,20270303 RDATE;VALUE=DATE:20270701", ["07-01 07:00"]),
        ("EXDATE:20270301,20270302,20270305 RDATE:20270305T120000Z", ["03-03 08:00"]),
        (
            "EXDATE:20270301,20270302 RDATE;VALUE=PERIOD:20270201T100000Z/PT1H",
            ["02-01 10:00", "03-03 08:00"],
        ),
    ],
)
def test_exdate_and_rdate_with_and_without_an_event_around_them(lines, expected):
    assert times(RRule(f"{DAILY} {lines}")) == expected
    assert times(RRule(calendar(f"{DAILY} {lines}"))) == expected


def test_a_time_that_the_clocks_skip_can_be_left_out():
    start, skipped = (f";TZID=Europe/Berlin:202703{day}T023000" for day in (27, 28))
    rule = RRule(f"DTSTART{start}\nRRULE:FREQ=DAILY;CO\n UNT=3\nEXDATE{skipped}")
    assert times(rule) == ["03-27 01:30", "03-29 00:30"]


@pytest.mark.parametrize("until", ["20270302T230000Z", "20270303T050000Z", "20270303T225959Z"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_whole_days_begin_at_the_entrys_midnight_up_to_the_last(until, zone):
    text = calendar(
        f"UID:1 DTSTART;VALUE=DATE:20270301 RRULE:FREQ=DAILY;UNTIL={until}",
        "UID:1 RECURRENCE-ID;TZID=Europe/Berlin:20270302T000000 DTSTART;VALUE=DATE:20270310",
    )
    assert times(RRule(text), ZoneInfo(zone)) == ["03-01 00:00", "03-03 00:00", "03-10 00:00"]


def test_an_event_is_chosen_by_its_title_with_all_its_series():
    text = calendar(
        f"UID:1 SUMMARY:Backup {DAILY}",
        "UID:1 RECURRENCE-ID:20270302T080000Z DTSTART:20270302T080000Z STATUS:CANCELLED",
        "UID:2 SUMMARY:Backup DTSTART:20270304T100000Z RRULE:FREQ=WEEKLY;COUNT=1;BYDAY=FR",
        "UID:3 SUMMARY:Dentist DTSTART:20270305T150000Z SEQUENCE:1",
        "UID:3 SUMMARY:Dentist DTSTART:20270306T150000Z SEQUENCE:0",
    )
    backups = ["03-01 08:00", "03-03 08:00", "03-04 10:00", "03-05 10:00"]
    assert times(RRule(text, event="Backup")) == backups
    assert times(RRule(text, event="Dentist")) == ["03-05 15:00"]
    with pytest.raises(ValueError, match='event= from "Backup" and "Dentist"'):
        RRule(text)
    with pytest.raises(ValueError, match='did you mean "Backup"'):
        RRule(text, event="backup")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OUTLOOK[: OUTLOOK.index("BEGIN:VALARM")], "END:VEVENT is missing"),
        (OUTLOOK[OUTLOOK.index("DESCRIPTION") :], "BEGIN:VEVENT is missing"),
        (OUTLOOK.replace("\t15T", "15T"), "line 22: EXDATE goes on in line 23"),
        (OUTLOOK.replace("COUNT=6", "COUNT=six"), "line 24: COUNT"),
        (OUTLOOK.replace("W. Europe", "Own").replace("BYMONTH=3", "BYMONTH=5"), "unknown timezone"),
        (OUTLOOK.replace("RECURRENCE-ID", "RECURRENCE-ID;RANGE=THISANDFUTURE"), "RANGE"),
        (OUTLOOK.encode("utf-16").decode(errors="replace"), "save it as UTF-8"),
        (calendar(), "no VEVENT"),
        (calendar(f"{DAILY} STATUS:CANCELLED"), "cancelled"),
        (calendar(f"{DAILY} EXRULE:FREQ=DAILY"), "EXRULE"),
        (calendar(f"{DAILY} EXDATE:20270301,20270302,20270303"), "never fires"),
        (calendar(DAILY.replace("COUNT=3", "UNTIL=20270228")), "never fires"),
        (f"{DAILY} EXDATE:2027-03-02", "like 20301224T180000"),
        (f"{DAILY} EXDATE:{'20270302,' * MAX_DATES}", "limit"),
        (" " * (MAX_LENGTH + 1), "limit"),
        ("DTSTART:20270301T090000", "no rule"),
    ],
    ids=range(16),
)
def test_what_cannot_be_read_is_refused_with_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        RRule(text)


def test_damaged_text_is_read_or_refused_and_nothing_else():
    chance, refused = random.Random(1), 0
    text = OUTLOOK.replace("W. Europe Standard Time", "Europe/Berlin")
    for _ in range(150):
        at = chance.randrange(text.index("BEGIN:VEVENT"), len(text))
        try:
            times(
                RRule(text[:at] + chance.choice(' \n:;,"Z09/=') + text[at + chance.randrange(9) :])
            )
        except ValueError:
            refused += 1
    assert 0 < refused < 150


def test_a_plain_rule_is_stored_as_earlier_releases_stored_it():
    data = {"kind": "rrule", "rule": "FREQ=DAILY;COUNT=3", "start": "2027-03-01T09:00:00"}
    data["timezone"] = "Europe/Berlin"
    assert from_data(data) == RRule(DAILY) == RRule(calendar(DAILY))
    assert RRule(DAILY).to_data() == data


def test_a_file_is_read_whatever_its_other_text_is_encoded_in(tmp_path):
    path = tmp_path / "payroll.ics"
    path.write_bytes(OUTLOOK.replace("once", "früher").encode("cp1252"))
    assert RRule.from_file(path) == RRule(OUTLOOK)
    with pytest.raises(ValueError, match=r"payroll\.ics: the calendar has no event"):
        RRule.from_file(path, event="other")


def test_a_configuration_follows_its_calendar_file(tmp_path):
    (tmp_path / "team.ics").write_text(OUTLOOK)
    (tmp_path / "jobs.toml").write_text(
        """
        jobs.pay = { command = "true" }
        entries.b = { job = "pay", cron = "@every 1h", start = 2027-03-01T00:20:00Z }
        entries.c = { job = "pay", cron = "CRON_TZ=UTC H(7-7) 0 * * *" }
        [entries.a]
        job = "pay"
        rrule = "team.ics"
        event = "Payroll, weekly"
        start = 2027-03-02
        """
    )
    with simulate(config.load(tmp_path / "jobs.toml"), datetime(2027, 3, 1, tzinfo=UTC)) as sim:

        def next_of(id):
            return f"{sim.scheduler.get(id).next_run.astimezone(UTC):%m-%d %H:%M}"

        assert [*map(next_of, "abc")] == ["03-23 13:00", "03-01 00:20", "03-01 00:07"]
        (tmp_path / "team.ics").write_text(OUTLOOK.replace("20270323T14", "20270324T14"))
        sim.advance(minutes=2)
        assert next_of("a") == "03-24 13:00"
