"""What the tests of triggers share."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from chainsched import Predictor, Scheduler
from chainsched.testing import simulate

BERLIN = ZoneInfo("Europe/Berlin")
DAYS_OF_2027 = [date(2027, 1, 1) + timedelta(days=n) for n in range(365)]


def berlin(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN)


def upcoming(trigger, start, count=3):
    """Return the next times as Berlin's clocks show them."""
    times = islice(Predictor(trigger, berlin(start)), count)
    return [f"{due:%Y-%m-%d %H:%M}" for due in times]


def year_of(trigger):
    """Simulate 2027, in which Berlin's clocks change on 28 March and 31 October."""
    scheduler = Scheduler(timezone=BERLIN)
    scheduler.schedule(trigger, int)
    with simulate(scheduler, berlin("2026-12-31 23:59:59")) as sim:
        sim.advance_to(berlin("2027-12-31 23:59:59"))
    return [run.started.astimezone(UTC) for run in sim.runs]


def on(days, *times):
    """Return the instants of these times of day on these days, in Berlin."""
    moments = (
        datetime.combine(day, time.fromisoformat(at), BERLIN) for day in days for at in times
    )
    return sorted({moment.astimezone(UTC) for moment in moments})


def days_where(test):
    return [day for day in DAYS_OF_2027 if test(day)]
