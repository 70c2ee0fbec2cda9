"""An entry's past times: for a backfill, and for a run of one day."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice
from math import inf

from attrs import evolve

from chainsched._tzinfo import moment_at
from chainsched._values import checked_date, show, timestamp
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions
from chainsched.model import backfills, firing, journal, timing
from chainsched.model.ledger import Ledger
from chainsched.model.records import Described, EntryState, RunFilter
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import just_before

DAY = 90_000
"""Seconds in the longest one."""
MAX_COUNTED = 200_000


class Past:
    def __init__(self, catalog: Catalog, transactions: Transactions, calendar: Calendar) -> None:
        self._catalog, self._transactions, self._calendar = catalog, transactions, calendar

    def backfill(
        self, id: str, since: date, until: date, rerun: bool, dry_run: bool
    ) -> list[datetime]:
        trigger, facts, next_due = self._calendar_of(id)
        _refuse_if_irregular(id, trigger)
        start, end = (_instant(it, facts) for it in (since, until))
        if start >= end:
            raise ValueError(f"until ({until}) must be later than since ({since})")
        # From its next time on the entry sees to them itself.
        last = min(next_due, self._catalog.clock.now() + 1e-6)
        if isinstance(since, datetime) or isinstance(until, datetime):
            found = _between(trigger, facts, start, min(end, last))
        else:
            found = _for_days(trigger, facts, checked_date(since), checked_date(until), last)
        times = list(islice(found, MAX_COUNTED + 1))
        if len(times) > backfills.MAX_TIMES:
            count = f"over {MAX_COUNTED:,}" if len(times) > MAX_COUNTED else f"{len(times):,}"
            raise ValueError(backfills.too_many(id, count))

        def backfill(tx: Transaction) -> list[float]:
            state = self._calendar.state_of(tx.ledger, id)
            owed = backfills.owed(tx, state, times, rerun)
            owed = owed if rerun else _less_done_days(tx, state, trigger, facts, owed)
            if not dry_run:
                backfills.add(tx, id, owed, rerun)
            return owed

        return [moment_at(it, facts.zone) for it in self._transactions.write(backfill)]

    def cancel_backfill(self, id: str) -> int:
        def cancel(tx: Transaction) -> int:
            return backfills.cancel(tx, self._calendar.state_of(tx.ledger, id).id)

        self._calendar.sync()
        return self._transactions.write(cancel)

    def due(self, id: str, given: date) -> float:
        """Return the past moment that is given, or the entry's time for that day."""
        trigger, facts, _ = self._calendar_of(id)
        if isinstance(given, datetime):
            due = timestamp(given, facts.zone)
        else:
            _refuse_if_irregular(id, trigger)
            due = _time_for(id, trigger, facts, checked_date(given))
        if due > self._catalog.clock.now():
            raise ValueError(f'{show(due, facts.zone)} is yet to come for entry "{id}"')
        return due

    def _calendar_of(self, id: str) -> tuple[Timetable, Facts, float]:
        def look(ledger: Ledger) -> tuple[Timetable, Facts, float]:
            catalog, state = self._catalog, self._calendar.state_of(ledger, id)
            if catalog.holidays is None and ledger.noted(*roster.HOLIDAYS):
                raise ValueError(
                    f'the times of entry "{id}" depend on the scheduler\'s holidays, which this '
                    "process lacks; ask the application or its configuration, not only its store"
                )
            entry = timing.declaration_of(catalog, state)
            facts = timing.facts_of(catalog, entry, state)
            moves = timing.moves_of(ledger.journal(journal.times_of(id), -inf, None), state)
            trigger = timing.timetable_of(catalog, entry, evolve(state, moved=None))
            return timing.with_moves(trigger, moves, skips=False), facts, state.next_due or inf

        self._calendar.sync()
        return self._transactions.read(look)


def _less_done_days(
    tx: Transaction, state: EntryState, trigger: Timetable, facts: Facts, times: list[float]
) -> list[float]:
    """Leave out each day on which earlier times of the entry have succeeded as often."""

    def day(due: float) -> date:
        return firing.day_meant(trigger, facts, due)

    if not (old := [due for due in times if due < (state.declared or inf)]):
        return times
    runs = tx.ledger.runs(RunFilter(state.id, since=old[0] - DAY, until=old[-1] + DAY), None)
    done = set()
    for its, count in Counter(map(day, backfills.succeeded(runs).values())).items():
        start, end = _instant(its, facts), _instant(its + timedelta(1), facts)
        own = (due for due in _between(trigger, facts, start, end) if day(due) == its)
        if len(list(islice(own, count + 1))) <= count:
            done.add(its)
    return [due for due in times if due > old[-1] or day(due) not in done]


def _refuse_if_irregular(id: str, trigger: Timetable) -> None:
    if trigger.follows_runs or type(trigger.bare) is Described:
        raise ValueError(
            f'entry "{id}" ({trigger.describe()}) has no past times that this process can tell; '
            "ask a process that schedules it, or run it for a moment of your choice"
        )


def _instant(given: date, facts: Facts) -> float:
    moment = given if isinstance(given, datetime) else datetime.combine(checked_date(given), time())
    return timestamp(moment, facts.zone)


def _between(trigger: Timetable, facts: Facts, start: float, end: float) -> Iterator[float]:
    after = just_before(start)
    while (due := trigger.next_time(after, facts)) is not None and due < end:
        yield (after := due)


def _for_days(
    trigger: Timetable, facts: Facts, since: date, until: date, before: float = inf
) -> Iterator[float]:
    """Yield the times that are for those days, wherever a holiday has moved them."""
    margin = timedelta(timing.MAX_MOVE * trigger.moves_days)
    start, end = _instant(since - margin, facts), _instant(until + margin, facts)
    for due in _between(trigger, facts, start, min(end, before)):
        is_inside = start + 2 * margin.total_seconds() <= due < end - 2 * margin.total_seconds()
        if is_inside or since <= firing.day_meant(trigger, facts, due) < until:
            yield due


def _time_for(id: str, trigger: Timetable, facts: Facts, day: date) -> float:
    times = list(islice(_for_days(trigger, facts, day, day + timedelta(1)), 2))
    if len(times) != 1:
        how_many = "several times" if times else "no time"
        raise ValueError(
            f'entry "{id}" ({trigger.describe()}) has {how_many} for {day}; '
            "give a time of day too, or use a backfill"
        )
    return times[0]
