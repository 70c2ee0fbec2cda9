"""Reading entries."""

from datetime import datetime
from typing import get_args

from chainsched._pacing import paced
from chainsched._values import check_page, moment, one_of, timestamp
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.inspect.explain import Explainer
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.events import Events
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.transactions import Transactions
from chainsched.engine.views import Entry
from chainsched.model import timing
from chainsched.model.records import EntryState
from chainsched.stores.base import Queries
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.foreign import Foreign
from chainsched.types import EntriesBy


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
        return self._transactions.read(
            lambda ledger: self._view(self._calendar.state_of(ledger, id))
        )

    def find(self, search: str | None, limit: int | None, offset: int, by: str) -> list[Entry]:
        is_by_id = one_of(by, "by", get_args(EntriesBy)) == "id"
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
        return [self._view(state) for state in paced(states)]

    def count(self, search: str | None) -> int:
        self._calendar.sync()
        return self._transactions.scan(lambda ledger: ledger.entry_count(search))

    def explain(self, id: str, at: datetime | None) -> str:
        def explain(ledger: Queries) -> str:
            explainer = Explainer(
                Reasons(self._catalog, self._pulse, ledger), self._events.troubles, id
            )
            if not explainer.is_known:
                if (about_a_run := explainer.of_run()) is None:
                    raise self._calendar.unknown(id)
                return about_a_run
            return explainer.now() if at is None else explainer.at(timestamp(at, explainer.zone))

        self._calendar.sync()
        return self._transactions.read(explain)

    def upcoming(self, id: str, start: float, end: float, limit: int) -> list[datetime]:
        catalog = self._catalog

        def look(ledger: Queries) -> tuple[Timetable, Facts, float | None]:
            state = self._calendar.state_of(ledger, id)
            entry = timing.declaration_of(catalog, state)
            return (
                timing.timetable_of(catalog, entry, state),
                timing.facts_of(catalog, entry, state),
                state.next_due,
            )

        self._calendar.sync()
        trigger, facts, due = self._transactions.read(look)
        if due is None or due < start or start < catalog.clock.now() - 1:
            due = trigger.next_time(start - 1e-6, facts)
        times: list[datetime] = []
        while due is not None and due < end and len(times) < limit:
            times.append(datetime.fromtimestamp(due, facts.zone))
            facts.fired, facts.last_end = facts.fired + 1, due  # as if each run took no time
            due = trigger.next_time(due, facts)
        return times

    def _view(self, state: EntryState) -> Entry:
        catalog = self._catalog
        entry = catalog.entries.get(state.id) if state.spec is None else None
        trigger = timing.own_trigger(entry, state)
        zone = timing.zone_in_force(catalog, entry, state)
        task: object = catalog.named.get(state.name, state.name)
        if entry is not None and entry.plan is not None and (job := entry.plan.job):
            task = job.task if job.is_wrapper else job
        given = trigger.trigger if isinstance(trigger, Foreign) else trigger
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
        )
