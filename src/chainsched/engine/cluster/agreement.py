"""Keeping declared entries as this member declares them, once the others have had their say."""

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.runtime.events import Events
from chainsched.engine.transactions import Transactions, shared
from chainsched.model import entries, timing
from chainsched.model.ledger import is_member
from chainsched.model.transaction import Transaction, slices


class Agreement:
    """The last declaration holds while its member lives, as a rolling deploy needs."""

    def __init__(self, catalog: Catalog, transactions: Transactions, events: Events) -> None:
        self._catalog, self._transactions, self._events = catalog, transactions, events
        self.revision = 0
        self._disputed: dict[str | None, set[str]] = {}
        """The ids that are declared otherwise than here, by the member that did so."""

    @property
    def has_disputes(self) -> bool:
        return bool(self._disputed)

    def take_in(self, tx: Transaction) -> None:
        """Follow what has been changed since the last look."""
        ledger = shared(tx.ledger)
        if (revision := ledger.revision) == self.revision:
            return
        disputes: dict[str, tuple[str | None] | None] = {}
        for state in ledger.revised_entries(self.revision):
            if entry := self._catalog.entries.get(state.id):
                tx.then(tx.outside.place, state.id, state.wake)
                other = state.declarer[0] if state.declarer and state.version else None
                is_ours = other == tx.member or state.version == timing.version_of(
                    self._catalog, entry
                )
                disputes[state.id] = None if is_ours else (other,)
        tx.then(self._note, revision, disputes)

    def _note(self, revision: int, disputes: dict[str, tuple[str | None] | None]) -> None:
        self.revision = revision
        for ids in self._disputed.values():
            ids.difference_update(disputes)
        for id, others in disputes.items():
            for other in others or ():
                self._disputed.setdefault(other, set()).add(id)
        for other, ids in list(self._disputed.items()):
            if not ids:
                self._forget(other)
            elif other is not None:
                trouble = ("dispute", other), "members disagree", _dispute(other, ids)
                self._events.trouble(*trouble, soon=True)

    def restore(self) -> None:
        """Declare again what members that have left declared otherwise."""
        for other, ids in list(self._disputed.items()):
            if other is None or not self._transactions.step(
                lambda tx, id: is_member(tx.ledger, id), (other,)
            ):
                for some in slices(sorted(ids)):
                    self._transactions.step(entries.restore, (some,))
                self._forget(other)

    def _forget(self, other: str | None) -> None:
        self._disputed.pop(other, None)
        self._events.recovered(("dispute", other))


def _dispute(member: str, ids: set[str]) -> ValueError:
    more = f" and {len(ids) - 1:,} more" * (len(ids) > 1)
    return ValueError(
        f'{member} declares the entry "{min(ids)}"{more} otherwise, which holds until it stops'
    )
