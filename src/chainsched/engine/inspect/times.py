"""The times that an entry had at some moment, as the journal and the members have left them."""

from collections.abc import Sequence
from typing import NamedTuple

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import roster
from chainsched.model import journal, timing
from chainsched.model.eras import Era
from chainsched.model.ledger import Ledger
from chainsched.model.records import EntryState
from chainsched.triggers.base import Timetable
from chainsched.triggers.holidays import Holidays, from_sketch


def present_era(catalog: Catalog, state: EntryState) -> Era:
    entry = timing.declaration_of(catalog, state)
    facts = timing.facts_of(catalog, entry, state)
    return Era(timing.own_trigger(entry, state), facts, state.next_due, None)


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
