"""Who the members are, and what each has said of itself."""

from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING, Any

from chainsched._values import near_miss
from chainsched.chains.chain import queue_at
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.cluster import liveness
from chainsched.engine.transactions import shared
from chainsched.model import entries, journal
from chainsched.model.definitions import Declaration
from chainsched.model.ledger import Ledger
from chainsched.model.queues import Demands
from chainsched.model.records import EntryState, Member
from chainsched.model.transaction import Transaction
from chainsched.stores.base import Queries

if TYPE_CHECKING:
    from chainsched.triggers.holidays import Holidays

# The scopes of the notes that each member keeps under its id.
SCOPES = "queues", "outlines", "labels", "troubles", "signals", "holiday digests"
QUEUES, OUTLINES, LABELS, TROUBLES, SIGNALS, DIGESTS = SCOPES
HOLIDAYS = "holidays", "latest"
"""The note with a sketch of those of the last member to join. It outlasts that member."""

PLANNED = "planned by"
"""The scope of a note for each job or chain: the holidays that have planned its stored entries."""

PATIENCE = 5
"""The leases that a member is given if its process is provably there."""


def why_gone(ledger: Queries, member: Member, *, trust_leases: bool = True) -> str | None:
    """Say why a member that is still listed no longer counts, if it does not."""
    who = f"process {member.pid} on {member.host}"
    if liveness.is_dead(member.birth, member.pid):
        return f"{who} died"
    if not trust_leases or member.expires >= (now := ledger.time()):
        return None
    is_there = member.is_patient and liveness.is_running(member.birth, member.pid)
    if not (shared(ledger).is_connected(member.id) if is_there is None else is_there):
        return f"the lease of {who} ran out"
    patience = PATIENCE * (member.expires - member.heartbeat)
    if now <= member.heartbeat + patience:
        return None
    return (
        f"{who} was alive, but did not renew its lease for {patience:.0f} seconds: "
        "it was cut off from the store, or a task held the GIL"
    )


def gone_members(ledger: Queries) -> dict[str | None, str]:
    """Return the members that nobody has taken over from yet, with the cause."""
    return {it.id: why for it in ledger.members() if (why := why_gone(ledger, it))}


def live_members(ledger: Queries) -> list[Member]:
    return [member for member in ledger.members() if why_gone(ledger, member) is None]


def live_notes(ledger: Queries, scope: str) -> dict[str, Any]:
    live = {member.id for member in live_members(ledger)}
    return {id: noted for id, noted in ledger.notes(scope).items() if id in live}


def served(ledger: Queries, *, at_once: bool = False) -> dict[str, Demands]:
    """Return the queues of the live members; `at_once` leaves out those that wait for a host."""
    found = {}
    for queues in live_notes(ledger, QUEUES).values():
        with suppress(TypeError, ValueError, AttributeError):  # a damaged note
            for queue, (is_manual, *demands) in queues.items():
                if not (at_once and is_manual):
                    found[queue] = Demands.from_data(*demands)
    return found


def has_company(ledger: Any, me: str | None) -> bool:
    return any(member.id != me for member in live_members(ledger))


def has_company_for(tx: Transaction, entry: Declaration) -> bool:
    """Like `has_company`, but the store is asked only if the entry would mind."""
    return entries.minds_company(entry) and has_company(tx.ledger, tx.member)


def is_declared(ledger: Queries, state: EntryState) -> bool:
    """Whether a live member may declare the entry. Each declares all of its own once it starts."""
    declarer, when = state.declarer or (None, -inf if state.declared is None else inf)
    return any(it.id == declarer or it.started <= when for it in live_members(ledger))


def note_holidays(tx: Transaction, sketch: dict[str, Any] | None) -> None:
    if (old := tx.ledger.noted(*HOLIDAYS)) != sketch:
        journal.write(tx, journal.HOLIDAYS, "holidays", were=old)
        tx.ledger.note(*HOLIDAYS, sketch)


def borrowed_holidays(tx: Transaction) -> "Holidays | None":
    """Return the members', as far as they are known, to a process that only steers them."""
    if tx.is_active or tx.catalog.holidays is not None or not tx.is_shared:
        return None
    from chainsched.triggers.holidays import from_sketch

    return from_sketch(tx.ledger.noted(*HOLIDAYS) or {})


def holidays_in_use(ledger: Queries) -> set[tuple[str, int]]:
    """Return each name that a live member has registered, with the digest of its holidays."""
    labels = ledger.notes(LABELS)
    return {
        (name, digest)
        for member, digest in live_notes(ledger, DIGESTS).items()
        for name in labels.get(member) or ()
    }


def label_of(catalog: Catalog, ledger: Ledger, name: str) -> str:
    """Return a job's label, asking the other members if this process does not know the name."""
    if name in catalog.named:
        return catalog.label_of(name)
    return next((label for label, its in names(ledger).items() if its == name), name)


def names(ledger: Ledger) -> dict[str, str]:
    """Return the name of each label that a member has registered."""
    noted = (labels for labels in ledger.notes(LABELS).values() if isinstance(labels, dict))
    return {label: name for labels in noted for name, label in labels.items()}


def check_state(catalog: Catalog, ledger: Queries, chain: str, state: str) -> None:
    """Refuse a state that is in no known version of the chain."""
    queues, entrance = {*served(ledger), *catalog.plans}, queue_at(chain, None)
    if entrance in queues and queue_at(chain, state) not in queues:
        states = [queue.removeprefix(entrance) for queue in queues if queue.startswith(entrance)]
        raise ValueError(f'chain "{chain}" has no state "{state}"{near_miss(state, states)}')


def check_signal(catalog: Catalog, ledger: Queries, chain: str, name: str) -> None:
    """Refuse a signal that no known version of the chain waits for."""
    versions = [it[chain] for it in live_notes(ledger, SIGNALS).values() if chain in it]
    if own := catalog.chain(chain):
        versions.append(catalog.signals_of(own))
    if versions and name not in (known := set[str]().union(*versions)):
        raise ValueError(f'chain "{chain}" waits for no signal "{name}"{near_miss(name, known)}')
