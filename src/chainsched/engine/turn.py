"""One transaction of the engine, and what follows from it once it is safely stored."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from chainsched.stores.base import Ledger

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


class Turn:
    """Holds the engine's lock and a ledger.

    A commit can fail, so nothing outside the ledger changes at once: it is put off with `then`.
    A store in memory cannot roll back, so whatever may be refused is checked before any change.
    """

    __slots__ = ("effects", "engine", "now", "tx")

    tx: Ledger
    now: float
    effects: list[tuple[Callable[..., object], tuple[Any, ...]]]

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine

    def begin(self) -> None:
        """The caller holds the engine's lock, as `with` does."""
        engine = self.engine
        self.effects = []
        self.tx = engine.store.begin()
        self.now = engine.clock.now()

    def commit(self) -> None:
        if self.engine.is_shared:
            try:
                self.tx.commit()
            finally:
                self.tx.close()
        effects, self.effects = self.effects, []
        for effect, args in effects:
            effect(*args)

    def abort(self) -> None:
        if self.engine.is_shared:
            self.tx.close()
        else:  # nothing rolls back, so what was changed must have its effects
            self.commit()

    def __enter__(self) -> "Turn":
        self.engine.lock.acquire()
        try:
            self.begin()
        except BaseException:
            self.engine.lock.release()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.commit() if kind is None else self.abort()
        finally:
            self.engine.lock.release()

    def then(self, effect: Callable[..., object], *args: object) -> None:
        """Call `effect` after the commit, still under the lock. It must not run user code."""
        self.effects.append((effect, args))

    def tell(self, key: Hashable, event: str, *details: object) -> None:
        self.then(self.engine.events.tell, key, event, *details)

    def stir(self) -> None:
        """Have the engine take another step soon: there may be work to claim."""
        self.effects.append((self.engine.wake, ()))
