"""Striking off members that are gone, and dealing with the work that they leave."""

from chainsched.engine.cluster import roster
from chainsched.engine.transactions import shared
from chainsched.model import endings
from chainsched.model.transaction import SLICE, Transaction

GONE = "gone"
"""The scope of the notes that say why a member is gone, until its work is dealt with."""


def strike_off(tx: Transaction, member: str, reason: str) -> None:
    """From this commit on the store refuses whatever that member writes."""
    shared(tx.ledger).delete_member(member)
    for scope in roster.SCOPES:
        tx.ledger.note(scope, member, None)
    tx.ledger.note(GONE, member, reason)


def strike_off_the_gone(tx: Transaction, trust_leases: bool) -> bool:
    """Return whether there were any."""
    ledger, found = shared(tx.ledger), False
    for member in ledger.members():
        why = member.id != tx.member and roster.why_gone(ledger, member, trust_leases=trust_leases)
        if why:
            strike_off(tx, member.id, why)
            found = True
    return found


def take_over(tx: Transaction) -> bool:
    """Deal with a slice of the work of former members, and say whether there is more."""
    ledger = shared(tx.ledger)
    reasons = ledger.notes(GONE)
    orphans = ledger.orphans(SLICE)
    ledger.expect(entries={work.entry for work in orphans if work.entry})
    for work in orphans:
        if ledger.work(work.id) is work and (member := work.owner or work.home):
            endings.abandon(tx, work, str(reasons.get(member, "its process was lost")))
    for member in reasons if len(orphans) < SLICE else ():
        ledger.note(GONE, member, None)
    tx.stir()
    return len(orphans) == SLICE
