"""The times that an entry had before it was given others."""

from contextlib import suppress
from datetime import tzinfo
from typing import NamedTuple

from attrs import frozen

from chainsched.model import journal
from chainsched.model.records import Described, EntryState, JournalRecord
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.moments import zone_from_data, zone_key


class Era(NamedTuple):
    """A stretch of time in which an entry had one trigger."""

    trigger: Timetable
    facts: Facts
    next_due: float | None
    """As it was at the end, or is now."""
    ending: JournalRecord | None


def end(tx: Transaction, state: EntryState, kind: str) -> None:
    """Keep what its times were until now, when it is "changed" or "removed"."""
    if state.declared is not None:
        zone, trigger = zone_key(state.zone or tx.catalog.zone), None
        with suppress(TypeError):
            trigger = state.trigger.to_data()
        journal.write(
            tx,
            journal.times_of(state.id),
            kind,
            trigger=trigger,
            words=state.trigger.describe(),
            zone=zone if isinstance(zone, str | int) else None,
            declared=state.declared,
            next_due=state.next_due,
        )


def before(ending: JournalRecord, zone: tzinfo) -> Era:
    from chainsched.triggers.storage import from_data

    data = ending.data
    trigger: Timetable = Described(data["words"])
    with suppress(ValueError):
        trigger = from_data(data["trigger"])
    facts = Facts(zone_from_data(data["zone"]) or zone, data["declared"])
    return Era(trigger, facts, data["next_due"], ending)


@frozen
class Succession(Timetable):
    """For an entry that was given other times before all of the old ones were noticed."""

    eras: tuple[tuple[float, Timetable, Facts], ...]
    """Each with its end."""
    present: Timetable

    @property
    def needs_facts(self) -> bool:
        return True

    def next_time(self, after: float, facts: Facts) -> float | None:
        for until, trigger, its in self.eras:
            if (
                after < until
                and (due := trigger.next_time(after, its)) is not None
                and due <= until
            ):
                return due
            after = max(after, until)
        return self.present.next_time(after, facts)
