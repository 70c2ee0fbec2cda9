"""Reading entries."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from heapq import merge
from itertools import islice, repeat
from math import inf
from typing import Any, cast, get_args

from chainsched._pacing import paced
from chainsched._tzinfo import moment_at
from chainsched._values import check_page, checked_search, moment, one_of
from chainsched.engine.catalog import declaring
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.inspect import forecasts
from chainsched.engine.inspect.explain import Explainer
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.inspect.times import Observed, holidays_at, present_era
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.events import Events
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions
from chainsched.engine.views import Entry, Forecast, Preview
from chainsched.model import entries, switches, timing
from chainsched.model.definitions import Declaration
from chainsched.model.eras import Era
from chainsched.model.records import EntryState
from chainsched.stores.base import Queries
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.foreign import Foreign
from chainsched.triggers.moments import checked_moment
from chainsched.triggers.simple import At
from chainsched.types import EntriesBy, Misfire, OrderOptions, Overlap


class Entries:
    def __init__(
        self,
        catalog: Catalog,
        pulse: Pulse,
        transactions: Transactions,
        calendar: Calendar,
        events: Events,
    ) -> None:
        self._catalog, self._pulse, self._transactions = catalog, pulse, transactions
        self._calendar, self._events = calendar, events

    def get(self, id: str) -> Entry:
        self._calendar.sync()
        read, state_of = self._transactions.read, self._calendar.state_of
        found = read(lambda ledger: self._view(state_of(ledger, id), self._stopped(ledger)))
        if found is None:
            raise self._calendar.unknown(id)
        return found

    def find(self, search: str | None, limit: int | None, offset: int, by: str) -> list[Entry]:
        is_by_id, search = one_of(by, "by", get_args(EntriesBy)) == "id", checked_search(search)
        check_page(limit, offset)
        self._calendar.sync()
        if is_by_id or search or self._catalog.is_durable or limit is None:
            states = self._transactions.scan(
                lambda it: (it.entries if is_by_id else it.soonest)(search, limit, offset)
            )
        else:  # what a dashboard asks all the time: the agenda knows it
            earliest = self._calendar.agenda.earliest
            found = self._transactions.read(
                lambda it: [*map(it.entry, earliest(offset + limit)[offset:])]
            )
            states = sorted(filter(None, found), key=lambda state: state.next_due or 0)
        stopped = self._transactions.read(self._stopped)
        return list(filter(None, (self._view(state, stopped) for state in paced(states))))

    def count(self, search: str | None) -> int:
        self._calendar.sync()
        return self._transactions.scan(lambda ledger: ledger.entry_count(checked_search(search)))

    def explain(self, id: str, at: datetime | None) -> str:
        def explain(ledger: Queries) -> str:
            explainer = Explainer(
                Reasons(self._catalog, self._pulse, ledger), self._events.troubles, id
            )
            if not explainer.is_known:
                if (about_a_run := explainer.of_run()) is None:
                    raise self._calendar.unknown(id)
                return about_a_run
            return explainer.now() if at is None else explainer.at(checked_moment(at, "at"))

        self._calendar.sync()
        return self._transactions.read(explain)

    def upcoming(self, id: str, start: float, end: float, limit: int) -> list[datetime]:
        if id not in (times := self._times([id], start, end)):
            raise self._calendar.unknown(id)
        return list(islice(times[id], limit))

    def coming(
        self, ids: list[str], start: float, end: float, limit: int
    ) -> list[tuple[datetime, str]]:
        each = [zip(times, repeat(id)) for id, times in self._times(ids, start, end).items()]
        # By timestamp: datetimes of one zone compare by the wall clock, which may repeat.
        return list(islice(paced(merge(*each, key=lambda it: it[0].timestamp())), limit))

    def _times(self, ids: list[str], start: float, end: float) -> dict[str, Iterator[datetime]]:
        catalog = self._catalog

        def look(ledger: Queries) -> dict[str, tuple[Timetable, Era]]:
            ledger.expect(entries=ids)
            holidays, states = holidays_at(catalog, ledger), filter(None, map(ledger.entry, ids))
            eras = ((state, present_era(catalog, state)) for state in states)
            return {state.id: (holidays.by(era.trigger, state.moved), era) for state, era in eras}

        def times(trigger: Timetable, era: Era) -> Iterator[datetime]:
            due = era.next_due
            if due is None or due < start or start < catalog.clock.now() - 1:
                due = trigger.next_time(start - 1e-6, era.facts)
            return _from(trigger, era.facts, due, end)

        self._calendar.sync()
        return {id: times(*found) for id, found in paced(self._transactions.read(look).items())}

    def preview(self, trigger: Any, id: str | None, limit: int) -> Preview:
        catalog, now = self._catalog, self._catalog.clock.now()
        times = declaring.timetable(catalog, trigger, id)

        def look(ledger: Queries) -> tuple[Timetable, Observed, tzinfo]:
            holidays = holidays_at(catalog, ledger)
            if id is None:
                return times, holidays, catalog.zone
            state = self._calendar.state_of(ledger, id)
            own = entries.in_place_of(entries.scheduled_trigger(catalog, state), times)
            return own, holidays, present_era(catalog, state).facts.zone

        self._calendar.sync()
        own, holidays, zone = self._transactions.read(look)
        timetable, facts = holidays.by(own, None), Facts(zone, now, now)
        doubt = ", unless the scheduler's holidays say otherwise" * (not holidays.is_known)
        return Preview(
            description=timetable.describe() + doubt,
            timezone=zone,
            times=tuple(
                islice(_from(timetable, facts, timetable.next_time(now, facts), inf), limit)
            ),
            is_one_off=type(own) is At,
        )

    def forecast(self, until: float, step: float) -> Forecast:
        catalog = self._catalog
        self._calendar.sync()
        sample = forecasts.sample(self._transactions.scan(lambda ledger: ledger.entries_by_name()))

        def look(ledger: Queries) -> tuple[Observed, list[EntryState]]:
            ledger.expect(entries=sample.weights)
            stopped, states = self._stopped(ledger), filter(None, map(ledger.entry, sample.weights))
            going = [
                it for it in states if not it.paused and catalog.label_of(it.name) not in stopped
            ]
            return holidays_at(catalog, ledger), going

        return forecasts.forecast(catalog, *self._transactions.read(look), sample, until, step)

    def _stopped(self, ledger: Queries) -> dict[str, str]:
        """Why each job is, by its label and by its name."""
        gate = switches.job_gate("")
        found = {k.removeprefix(gate): why for k, why in ledger.marks.items() if k.startswith(gate)}
        names = roster.names(ledger) if found else {}
        return {names.get(label, label): why for label, why in found.items()} | found

    def _view(self, state: EntryState, stopped: dict[str, str]) -> Entry | None:
        """Return None if it has been descheduled since it was read."""
        catalog, load = self._catalog, self._catalog.store.load
        entry = catalog.entries.get(state.id) if state.spec is None else None
        if not (entry or state.spec or state.hints):
            return None
        trigger = timing.own_trigger(entry, state)
        zone = timing.zone_in_force(catalog, entry, state)
        task: object = catalog.named.get(state.name, state.name)
        known = entry or Declaration.from_state(state)
        args, kwargs = load(known.arguments) or ((), None)
        if (plan := known.plan) is not None and (job := plan.job):
            task, args, kwargs = job.task if job.is_wrapper else job, plan.args, plan.kwargs
        given = trigger.trigger if isinstance(trigger, Foreign) else trigger
        move, rules = timing.pending_move(state), known.rules
        return Entry(
            id=state.id,
            trigger=(entry and entry.events) or given,
            description=trigger.describe(),
            task=task,
            name=state.name,
            next_run=moment(state.next_due, zone),
            paused=state.paused,
            timezone=zone,
            stored=state.spec is not None,
            args=tuple(args),
            kwargs=dict(kwargs or {}),
            params=dict(load(known.params) or {}),
            payload=load(known.payload),
            order=cast(OrderOptions | None, dict(known.order) if known.order else None),
            overlap=cast(Overlap, rules.overlap),
            misfire=cast(Misfire, rules.misfire),
            misfire_after=rules.misfire_after,
            jitter=rules.jitter,
            original=None if state.original is None else state.original.describe(),
            moved_from=moment(move[0] if move else None, zone),
            stopped=stopped.get(catalog.label_of(state.name)),
        )


def _from(trigger: Timetable, facts: Facts, due: float | None, end: float) -> Iterator[datetime]:
    while due is not None and due < end:
        yield moment_at(due, facts.zone)
        facts.fired, facts.last_end = facts.fired + 1, due  # as if each run took no time
        due = trigger.next_time(due, facts)
