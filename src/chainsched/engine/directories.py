"""Turning what appears in a directory into runs and orders."""

from typing import TYPE_CHECKING

from attrs import evolve

from chainsched._values import MAX_NAME, printable, seconds
from chainsched.chains.nodes import FileOrderSource
from chainsched.chains.sink import FILE_PARAM
from chainsched.collectors.directory import DirectoryWatcher
from chainsched.engine import adding, firing, works
from chainsched.engine.members import shared
from chainsched.engine.plans import Declaration, changes_scope
from chainsched.engine.polling import Poller
from chainsched.engine.turn import Turn
from chainsched.stores.base import Ledger
from chainsched.stores.records import FINISHED, ONCE
from chainsched.tasks.naming import call_text

if TYPE_CHECKING:
    from chainsched.engine.core import Engine

WATCHERS = "watchers"
"""The scope of the notes that say which member watches which directory."""
MAX_CHANGED = 1000
BATCH = 500


class DirectoryPoller(Poller):
    """What it has seen is kept in the store, and among several members only one of them looks."""

    def __init__(
        self, engine: "Engine", scope: str, watcher: DirectoryWatcher, interval: float
    ) -> None:
        super().__init__(engine, f"watching {printable(str(watcher.directory))} failed", interval)
        self.scope = scope
        self.watcher = watcher

    @property
    def is_quiet(self) -> bool:
        return self.watcher.is_quiet

    def is_mine(self, tx: Ledger) -> bool:
        engine = self.engine
        if self.is_closed or not engine.is_active:
            return False
        return not engine.is_shared or tx.noted(WATCHERS, self.scope) == engine.member

    def seen_so_far(self) -> dict[str, object] | None:
        """Return this source's notes, or None if another member watches it."""
        engine = self.engine
        with engine.reading() as tx:
            if self.is_mine(tx):
                return tx.notes(self.scope)
            if not engine.is_active or not self._is_vacant(tx):
                return None
        with Turn(engine) as turn:
            if self._is_vacant(turn.tx):
                turn.tx.note(WATCHERS, self.scope, engine.member)
            return turn.tx.notes(self.scope) if self.is_mine(turn.tx) else None

    def _is_vacant(self, tx: Ledger) -> bool:
        if not self.engine.is_shared or self.is_closed:
            return False
        watcher = tx.noted(WATCHERS, self.scope)
        return all(member.id != watcher for member in shared(tx).members())

    def hand_over(self) -> None:
        if self.engine.is_shared and self.engine.member is not None:
            with Turn(self.engine) as turn:
                if turn.tx.noted(WATCHERS, self.scope) == self.engine.member:
                    turn.tx.note(WATCHERS, self.scope, None)


class ChangePoller(DirectoryPoller):
    """For a `DirectoryChanged` entry. Changes that cannot start a run yet wait for a later look."""

    def __init__(self, engine: "Engine", entry: Declaration) -> None:
        assert entry.events is not None
        self.events, self._id = entry.events, entry.id
        directory, regex = entry.events.directory, entry.events.regex
        watcher = DirectoryWatcher(
            directory, regex, settle=entry.events.settle, ignore_temporary=False
        )
        super().__init__(
            engine, changes_scope(entry.id, entry.events), watcher, entry.events.interval
        )

    def look(self) -> None:
        if (seen := self.seen_so_far()) is None:
            return
        is_first = seen.pop("", None) is None
        listing = self.watcher.scan(self.engine.clock.monotonic())
        present = {
            key: name
            for name, identity in listing.items()
            if (key := ascii(name)) in seen or identity is not None or is_first
        }
        changed = sorted(present.keys() ^ seen.keys())[: None if is_first else MAX_CHANGED]
        if not changed and not is_first:
            return
        news = [key for key in changed if key in present or self.events.regex is None]
        paths = [str(self.events.directory / str(present.get(k) or seen[k])) for k in news]
        with Turn(self.engine) as turn:
            if self.is_mine(turn.tx) and (is_first or not paths or self._fire(turn, paths)):
                turn.tx.note(self.scope, "", True)
                for key in changed:
                    turn.tx.note(self.scope, key, present.get(key))

    def _fire(self, turn: Turn, paths: list[str]) -> bool:
        entry, state = self.engine.catalog.entries.get(self._id), turn.tx.entry(self._id)
        if entry is None or state is None or firing.hindrance_of(turn, state):
            return False
        if entry.rules.overlap in ("skip", "queue") and turn.tx.active(entry.id):
            return False
        params = works.overlaid(self.engine.store, entry.params, {"changed_files": paths})
        firing.fire_now(turn, evolve(entry, params=params), state, ONCE)
        turn.stir()
        return True


class FilePoller(DirectoryPoller):
    """For a `FileOrderSource`. A note for each path holds its file's identity, and its order."""

    def __init__(self, engine: "Engine", chain: str, source: FileOrderSource) -> None:
        self.chain, self.source = chain, source
        watcher = DirectoryWatcher(source.directory, source.regex, settle=source.settle)
        scope = call_text("files", (chain, source.directory, source.regex), None)
        super().__init__(engine, scope, watcher, seconds(source.interval, "interval"))
        self._has_more = False

    @property
    def is_quiet(self) -> bool:
        return self.watcher.is_quiet and not self._has_more

    def look(self) -> None:
        # Before the scan: a claim that is gone by now was for a file that has left already.
        if (claims := self.seen_so_far()) is None:
            return
        listing = self.watcher.scan(self.engine.clock.monotonic())
        prefix = str(self.source.directory / "_")[:-1]
        files = {ascii(prefix + name): (prefix + name, it) for name, it in sorted(listing.items())}
        new = [
            (path, identity)
            for key, (path, identity) in files.items()
            if identity is not None and _is_unclaimed(claims.get(key), identity)
        ]
        self._has_more = len(new) > (self.source.max_orders or len(new))
        new = new[: self.source.max_orders]
        if gone := claims.keys() - files.keys():
            with Turn(self.engine) as turn:
                for key in gone if self.is_mine(turn.tx) else ():
                    turn.tx.note(self.scope, key, None)
        for start in range(0, len(new), BATCH):
            with Turn(self.engine) as turn:
                for path, identity in new[start : start + BATCH] if self.is_mine(turn.tx) else ():
                    self._add(turn, path, identity)
                turn.stir()

    def _add(self, turn: Turn, path: str, identity: str) -> None:
        engine, tx = self.engine, turn.tx
        key = printable(path).encode()[30 - MAX_NAME :].decode(errors="ignore")
        file = [self.scope, path, identity, True]
        order = tx.order(self.chain, key)
        if order is None or order.status in FINISHED or (order.file or [])[:3] != file[:3]:
            params = engine.store.dump({FILE_PARAM: path}, "params")
            is_taken = order is not None
            order = adding.new_order(
                engine, self.chain, key, turn.now, params, None, self.source.state
            )
            order.key += f"#{order.id}" * is_taken
            order.file, order.timed, order.steps_write = file, True, self.source.steps_write
            adding.add_order(turn, order)
        tx.note(self.scope, ascii(path), [identity, order.id])


def _is_unclaimed(claim: object, identity: str) -> bool:
    if not isinstance(claim, list):
        return True
    known, order = claim
    return order is None and known != identity
