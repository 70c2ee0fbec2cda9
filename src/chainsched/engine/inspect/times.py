"""The times that an entry had at some moment, as the journal and the members have left them."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import NamedTuple

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.model import journal, timing
from chainsched.model.ledger import Ledger
from chainsched.model.records import Described, EntryState, JournalRecord
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.holidays import Holidays, from_sketch
from chainsched.triggers.moments import zone_from_data
from chainsched.triggers.storage import from_data


class Era(NamedTuple):
    """A stretch of time in which an entry had one trigger."""

    trigger: Timetable
    facts: Facts
    next_due: float | None
    """As it was at the end, or is now."""
    ending: JournalRecord | None


def present_era(catalog: Catalog, state: EntryState) -> Era:
    entry = timing.declaration_of(catalog, state)
    facts = timing.facts_of(catalog, entry, state)
    return Era(timing.own_trigger(entry, state), facts, state.next_due, None)


def past_era(ending: JournalRecord, zone: tzinfo) -> Era:
    data = ending.data
    trigger: Timetable = Described(data["words"])
    with suppress(ValueError):
        trigger = from_data(data["trigger"])
    facts = Facts(zone_from_data(data["zone"]) or zone, data["declared"])
    return Era(trigger, facts, data["next_due"], ending)


class Observed(NamedTuple):
    """A scheduler's holidays."""

    holidays: Holidays | None
    is_known: bool = True
    """False if it has some, and only another process's code knows which."""

    def by(self, trigger: Timetable, moves: Sequence[Sequence[float]] | None) -> Timetable:
        if self.holidays is not None:
            trigger = timing.observing(trigger, self.holidays)
        return timing.with_moves(trigger, moves or ())


def holidays_at(catalog: Catalog, ledger: Ledger, moment: float | None = None) -> Observed:
    """By default those of now."""
    changes = [] if moment is None else ledger.journal(journal.HOLIDAYS, moment, None)
    changes = [it for it in changes if it.at != moment]
    if not changes and (catalog.holidays is not None or not catalog.is_shared):
        return Observed(catalog.holidays)
    sketch = changes[-1].data["were"] if changes else ledger.noted(*roster.HOLIDAYS)
    if not sketch:
        return Observed(None)
    holidays = from_sketch(sketch)
    return Observed(holidays, holidays is not None)
