"""When the declared entries are due, and keeping the store in step with them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, partial

from chainsched._values import near_miss
from chainsched.engine.agenda import Agenda
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.events import Events
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import admission, clock_steps, entries, firing, holiday_changes, timing, waits
from chainsched.model.definitions import Declaration
from chainsched.model.ledger import Ledger
from chainsched.model.misfire import Reckoning, reckon
from chainsched.model.records import EntryState
from chainsched.model.transaction import SLICE, Transaction, slices
from chainsched.stores.base import Queries
from chainsched.triggers.base import Facts, Timetable


class Calendar:
    def __init__(
        self,
        catalog: Catalog,
        pulse: Pulse,
        transactions: Transactions,
        events: Events,
        timers: Timers,
    ) -> None:
        self._catalog, self._pulse, self._transactions = catalog, pulse, transactions
        self._events, self._timers, self._clock = events, timers, catalog.clock
        self.agenda: Agenda[str] = Agenda()
        self.unsynced: set[str] = set(catalog.entries)
        """Declared entries that the store may not know of yet."""
        self._trouble_ends: dict[str, Callable[[], None]] = {}

    def state_of(self, ledger: Ledger, id: str) -> EntryState:
        if (state := ledger.entry(id)) is None:
            raise self.unknown(id)
        return state

    def unknown(self, id: str) -> KeyError:
        known = self._catalog.entries
        return KeyError(
            f'there is no entry "{id}"{near_miss(id, list(known) if len(known) < 999 else ())}'
        )

    def place(self, id: str, wake: float | None) -> None:
        self.agenda.put(id, wake)
        if wake is not None and wake < self._pulse.alarm:
            self._pulse.wake_by(wake)

    def forget(self, id: str) -> None:
        self._catalog.entries.pop(id, None)
        self.unsynced.discard(id)
        self.agenda.put(id, None)
        self._events.recovered(("trigger", id))

    # Declaring

    def declare_all(self, has_company: bool) -> None:
        """At a start: declare every entry anew, and fire those that fire at a start."""
        catalog, write = self._catalog, self._transactions.write

        def declare(tx: Transaction, ids: Sequence[str]) -> None:
            entries.declare_at_start(
                tx, list(filter(None, map(catalog.entries.get, ids))), has_company
            )
            tx.then(self.unsynced.difference_update, ids)

        def replan(tx: Transaction) -> None:
            entries.replan(tx, shared(tx.ledger).entries_ahead(tx.now + timing.MAX_STEP_BACK))

        self._transactions.begin(not has_company)
        for ids in slices(list(catalog.entries)):
            write(declare, ids)
        if catalog.is_shared:
            write(replan)
            self.reopen_windows()
            self.update_waits()
            self.take_up_holidays()

    def reopen_windows(self) -> None:
        self._transactions.write_in_slices(admission.reopen_windows)

    def update_waits(self) -> None:
        """Have the orders look again that wait by another version of their node."""
        write = self._transactions.write
        for queue in self._transactions.read(lambda it: waits.outdated(self._catalog, it.marks)):
            write(waits.begin_update, queue)
            self._transactions.write_in_slices(waits.wake_all_at, queue)
            write(waits.end_update, queue)

    def take_up_holidays(self) -> None:
        """Plan stored entries anew that holidays may have planned which no member has any longer.

        So in a rolling deploy that is done once, when the last old member has left.
        """
        read, write = self._transactions.read, self._transactions.write
        mine = self._catalog.holidays_digest

        def outdated(ledger: Queries) -> dict[str, set[int]]:
            """Return the digests that are gone, for each name whose note must change."""
            noted, found = ledger.notes(roster.PLANNED), {}
            in_use = cache(lambda: roster.holidays_in_use(ledger))
            for name in list(self._catalog.named):
                digests = noted.get(name, [0])
                gone = {it for it in digests if it != mine and (name, it) not in in_use()}
                if gone or mine not in digests:
                    found[name] = gone
            return found

        def note(tx: Transaction, names: Sequence[str], gone: Mapping[str, set[int]]) -> None:
            for name in names:
                digests = {*(tx.ledger.noted(roster.PLANNED, name) or [0]), mine}
                tx.ledger.note(roster.PLANNED, name, sorted(digests - gone.get(name, set())))

        gone = read(outdated)
        for some in slices(list(gone)):  # first, in case that this member does not get to the end
            write(note, some, {})
        if names := {name for name, digests in gone.items() if digests}:
            ids = read(lambda ledger: ledger.entries_by_name())
            for some in slices([id for name in names for id in ids.get(name, ())]):
                names -= write(holiday_changes.take_up, some)
            for some in slices(list(names)):
                write(note, some, gone)

    def sync(self) -> None:
        """Give a state to each entry that was declared while the scheduler was not running."""

        def declare(tx: Transaction, ids: Sequence[str]) -> None:
            tx.ledger.expect(entries=ids)
            for entry in filter(None, map(self._catalog.entries.get, ids)):
                # Members that are running may rely on what is stored.
                is_known = tx.is_shared and tx.ledger.entry(entry.id) is not None
                if entry.id in self.unsynced and not is_known:
                    entries.declare(tx, entry)
            tx.then(self.unsynced.difference_update, ids)

        for ids in slices(list(self.unsynced)) if self.unsynced else ():
            self._transactions.write(declare, ids)

    # A clock that is set back

    def follow_clock(self, step: float) -> None:
        run = self._transactions.step

        def follow(tx: Transaction, offset: int) -> bool:
            states = shared(tx.ledger).entries(None, SLICE, offset)
            tx.ledger.expect(entries=[state.id for state in states])
            clock_steps.follow_entries(tx, states, step)
            return len(states) == SLICE

        offset = 0
        after: int | None = 0
        while run(follow, (offset,)):
            offset += SLICE
        while after is not None:
            after = run(clock_steps.follow_delays, (after, step))

    # Triggers that are users' code

    def consult(self, id: str, after: float) -> None:
        self._events.callbacks.post(("trigger", id), self._consult, id, after)

    def postpone(self, id: str, error: BaseException) -> None:
        self.place(id, self._clock.now() + firing.TRIGGER_RETRY)
        self._events.callbacks.post(("trigger", id), self._trigger_failed, id, error)
        # Another member may make the next try. The trouble is over unless it comes again here.
        end = self._trouble_ends.setdefault(id, partial(self._end_trouble, id))
        self._timers.after(2 * firing.TRIGGER_RETRY, end)

    def _end_trouble(self, id: str) -> None:
        del self._trouble_ends[id]
        self._events.recovered(("trigger", id))

    def _consult(self, id: str, after: float) -> None:
        """Ask the trigger, outside any lock, and act on its answer if nothing has changed."""
        try:
            self._ask(id, after)
        except BaseException as error:
            self._trigger_failed(id, error)
            self._timers.after(firing.TRIGGER_RETRY, partial(self.consult, id, after))
        else:
            self._events.recovered(("trigger", id))

    def _ask(self, id: str, after: float) -> None:
        catalog = self._catalog

        def look(ledger: Ledger) -> tuple[EntryState, Declaration, Timetable, Facts] | None:
            if (state := ledger.entry(id)) is None:
                return None
            entry = catalog.entries.get(id) or Declaration.from_state(state)
            is_running = state.next_due is not None or ledger.active(id) > 0
            facts = timing.facts_of(catalog, entry, state, running=is_running)
            return copy(state), entry, timing.timetable_of(catalog, entry, state), facts

        if (found := self._transactions.read(look)) is None:
            return
        seen, entry, trigger, facts = found
        now, after = self._clock.now(), max(after, seen.last_due or after)
        reckoning: Reckoning | None = None
        if seen.next_due is None:
            # As it was asked before: one that says "in five minutes" must not be put off for ever.
            base = max(seen.last_due or 0, seen.last_end or 0) or seen.declared or after
            following = trigger.next_time(min(base, after), facts)
            if following is not None and following <= after:
                following = trigger.next_time(after, facts)
        elif seen.wake is not None and seen.wake <= now:
            reckoning = reckon(id, seen.next_due, seen.wake, now, entry.rules, trigger, facts)
        else:
            return

        def act(tx: Transaction) -> None:
            state = tx.ledger.entry(id)
            if state is None or catalog.entries.get(id, entry) is not entry:
                return
            if _version(state) != _version(seen):
                tx.then(self.place, id, state.wake)
            elif reckoning is None:
                timing.set_next(tx, entry, state, following)
            elif tx.is_active:
                firing.carry_out(tx, entry, state, trigger, reckoning)
            tx.stir()

        self._transactions.write(act)

    def _trigger_failed(self, id: str, error: BaseException) -> None:
        self._events.trouble(("trigger", id), f'the trigger of entry "{id}" failed', error)


def _version(state: EntryState) -> tuple[object, ...]:
    return (state.next_due, state.wake, state.last_due, state.last_end, state.override)
