"""Keeping declared entries as this member declares them, once the others have had their say."""

from typing import TYPE_CHECKING

from chainsched.engine import timing
from chainsched.engine.turn import Turn
from chainsched.stores.base import SharedLedger
from chainsched.stores.records import EntryState

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


class Agreement:
    """The last declaration holds while its member lives, as a rolling deploy needs."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self.revision = 0
        self._disputed: dict[str | None, set[str]] = {}
        """The ids that are declared otherwise than here, by the member that did so."""

    def attend(self, turn: Turn, tx: SharedLedger) -> None:
        engine = self._engine
        if (revision := tx.marks.get(timing.REVISION, 0)) != self.revision:
            self._take_in(tx.revised_entries(self.revision))
            self.revision = revision
        for other, ids in self._disputed.items():
            if engine.is_active and not (other and tx.is_member(other)):
                engine.restore(turn, ids)
                turn.then(self._forget, other)

    def _take_in(self, revised: list[EntryState]) -> None:
        engine = self._engine
        for state in revised:
            if entry := engine.catalog.entries.get(state.id):
                engine.place(state.id, state.wake)
                for ids in self._disputed.values():
                    ids.discard(state.id)
                if state.version != timing.version_of(engine, entry):
                    other = state.declarer[0] if state.declarer and state.version else None
                    self._disputed.setdefault(other, set()).add(state.id)
        for other, ids in list(self._disputed.items()):
            if not ids:
                self._forget(other)
            elif other is not None:
                trouble = ("dispute", other), "members disagree", _dispute(other, ids)
                engine.events.trouble(*trouble, soon=True)

    def _forget(self, other: str | None) -> None:
        self._disputed.pop(other, None)
        self._engine.events.recovered(("dispute", other))


def _dispute(member: str, ids: set[str]) -> ValueError:
    more = f" and {len(ids) - 1:,} more" * (len(ids) > 1)
    return ValueError(
        f'{member} declares the entry "{min(ids)}"{more} otherwise, which holds until it stops'
    )
