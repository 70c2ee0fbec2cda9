"""Turning what appears in a directory into runs and orders."""

import os
from collections.abc import Sequence

from attrs import evolve

from chainsched._values import MAX_NAME, printable, seconds
from chainsched.chains.chain import JobChain
from chainsched.chains.nodes import FileOrderSource
from chainsched.chains.sink import FILE_PARAM, MARKER_PARAM
from chainsched.collectors.directory import DirectoryWatcher
from chainsched.engine.sources.awaited_files import AwaitedFiles
from chainsched.engine.sources.polling import Poller, PollerHost, Pollers
from chainsched.model import adding, firing, works
from chainsched.model.definitions import Declaration, changes_scope
from chainsched.model.ledger import Ledger, is_member
from chainsched.model.records import FINISHED, ONCE
from chainsched.model.transaction import Transaction, slices
from chainsched.tasks.naming import call_text

WATCHERS = "watchers"
"""The scope of the notes that say which member watches which directory."""
MAX_CHANGED = 1000


class Directories:
    """Keeps a poller for each directory that the catalog names."""

    def __init__(self, pollers: Pollers) -> None:
        self._pollers, self._host = pollers, pollers.host

    def follow_all(self) -> None:
        for id, entry in self._host.catalog.entries.items():
            if entry.events is not None:
                self.follow_entry(id)
        self.follow_chains()

    def follow_entry(self, id: str) -> Poller | None:
        with self._host.catalog.lock:
            entry = self._host.catalog.entries.get(id)
            events, poller = entry and entry.events, self._pollers.by_source.get(id)
            if getattr(poller, "events", None) == events:
                return None
            return self._pollers.put(
                id, ChangePoller(self._host, entry) if entry and events else None
            )

    def follow_chains(self) -> None:
        known = self._pollers.by_source
        chains = [it for it in self._host.catalog.named.values() if isinstance(it, JobChain)]
        wanted = {(chain.name, source): None for chain in chains for source in chain.sources}
        for key in [key for key in known if isinstance(key, tuple) and key not in wanted]:
            self._pollers.put(key, None)
        for name, source in wanted:
            if (name, source) not in known:
                self._pollers.put((name, source), FilePoller(self._host, name, source))
        awaits_files = any(wait.file for chain in chains for wait in chain.waits)
        if awaits_files != (AwaitedFiles in known):
            self._pollers.put(AwaitedFiles, AwaitedFiles(self._host) if awaits_files else None)


class DirectoryPoller(Poller):
    """What it has seen is kept in the store, and among several members only one of them looks."""

    def __init__(
        self, host: PollerHost, scope: str, watcher: DirectoryWatcher, interval: float
    ) -> None:
        super().__init__(host, f"watching {printable(str(watcher.directory))} failed", interval)
        self.scope = scope
        self.watcher = watcher

    @property
    def is_quiet(self) -> bool:
        return self.watcher.is_quiet

    def is_mine(self, ledger: Ledger) -> bool:
        pulse = self.host.pulse
        if self.is_closed or not pulse.is_active:
            return False
        return pulse.member is None or ledger.noted(WATCHERS, self.scope) == pulse.member

    def seen_so_far(self) -> dict[str, object] | None:
        """Return this source's notes, or None if another member watches it."""

        def look(ledger: Ledger) -> dict[str, object] | None:
            return ledger.notes(self.scope) if self.is_mine(ledger) else None

        def take(tx: Transaction) -> dict[str, object] | None:
            if self._is_vacant(tx.ledger):
                tx.ledger.note(WATCHERS, self.scope, tx.member)
            return look(tx.ledger)

        transactions = self.host.transactions
        seen, is_vacant = transactions.read(lambda it: (look(it), self._is_vacant(it)))
        return transactions.write(take) if is_vacant else seen

    def _is_vacant(self, ledger: Ledger) -> bool:
        pulse = self.host.pulse
        if pulse.member is None or self.is_closed or not pulse.is_active:
            return False
        watcher = ledger.noted(WATCHERS, self.scope)
        return watcher != pulse.member and not is_member(ledger, watcher)

    def hand_over(self) -> None:
        def let_go(tx: Transaction) -> None:
            if tx.ledger.noted(WATCHERS, self.scope) == tx.member:
                tx.ledger.note(WATCHERS, self.scope, None)

        if self.host.pulse.member is not None:
            self.host.transactions.write(let_go)


class ChangePoller(DirectoryPoller):
    """For a `DirectoryChanged` entry. Changes that cannot start a run yet wait for a later look."""

    def __init__(self, host: PollerHost, entry: Declaration) -> None:
        assert entry.events is not None
        self.events, self._id = entry.events, entry.id
        directory, regex = entry.events.directory, entry.events.regex
        watcher = DirectoryWatcher(
            directory, regex, settle=entry.events.settle, ignore_temporary=False
        )
        super().__init__(
            host, changes_scope(entry.id, entry.events), watcher, entry.events.interval
        )

    def look(self) -> None:
        if (seen := self.seen_so_far()) is None:
            return
        is_first = seen.pop("", None) is None
        listing = self.watcher.scan(self.host.catalog.clock.monotonic())
        present = {
            key: name
            for name, identity in listing.items()
            if (key := ascii(name)) in seen or identity is not None or is_first
        }
        changed = sorted(present.keys() ^ seen.keys())[: None if is_first else MAX_CHANGED]
        if not changed and not is_first:
            return
        news = [key for key in changed if key in present or self.events.on_removal]
        paths = [str(self.events.directory / str(present.get(k) or seen[k])) for k in news]

        def note(tx: Transaction) -> None:
            if self.is_mine(tx.ledger) and (is_first or not paths or self._fire(tx, paths)):
                tx.ledger.note(self.scope, "", True)
                for key in changed:
                    tx.ledger.note(self.scope, key, present.get(key))

        self.host.transactions.write(note)

    def _fire(self, tx: Transaction, paths: list[str]) -> bool:
        entry, state = tx.catalog.entries.get(self._id), tx.ledger.entry(self._id)
        if entry is None or state is None or firing.hindrance_of(tx, state):
            return False
        if entry.rules.overlap in ("skip", "queue") and tx.ledger.active(entry.id):
            return False
        params = works.overlaid(tx.store, entry.params, {"changed_files": paths})
        firing.fire_now(tx, evolve(entry, params=params), state, ONCE)
        tx.stir()
        return True


class FilePoller(DirectoryPoller):
    """For a `FileOrderSource`. A note for each path holds its file's identity, and its order.

    A note for a marker's path holds its identity once it is spent, so that it counts only once.
    """

    def __init__(self, host: PollerHost, chain: str, source: FileOrderSource) -> None:
        self.chain, self.source = chain, source
        watcher = DirectoryWatcher(
            source.directory, source.regex, settle=source.settle, marker=source.marker
        )
        marker = (source.marker,) if source.marker else ()
        scope = call_text("files", (chain, source.directory, source.regex, *marker), None)
        super().__init__(host, scope, watcher, seconds(source.interval, "interval"))
        self._has_more = False

    @property
    def is_quiet(self) -> bool:
        return self.watcher.is_quiet and not self._has_more

    def look(self) -> None:
        # Before the scan: a claim that is gone by now was for a file that has left already.
        if (claims := self.seen_so_far()) is None:
            return
        listing = self.watcher.scan(self.host.catalog.clock.monotonic())
        prefix = str(self.source.directory / "_")[:-1]
        files = {ascii(prefix + name): (prefix + name, it) for name, it in sorted(listing.items())}
        settled = {path: identity for path, identity in files.values() if identity is not None}
        new, left_over = self._sort_out(settled, claims)
        self._has_more = len(new) > (self.source.max_orders or len(new))
        # One more look sees a marker go: in a simulation the next may have the same inode and time.
        self._has_more |= bool(new and self.source.marker)
        new = new[: self.source.max_orders]
        gone, write = list(claims.keys() - files.keys()), self.host.transactions.write
        for keys in slices(gone):
            write(self._forget, keys)
        for paths in slices(left_over):
            write(self._spend_all, paths, settled)
        for paths in slices(new):
            write(self._add_all, paths, settled)

    def _sort_out(
        self, settled: dict[str, str], claims: dict[str, object]
    ) -> tuple[list[str], list[str]]:
        """Return the files that need an order, and the markers that have no new file to mark."""
        suffix = self.source.marker
        if suffix is None:
            return [p for p, it in settled.items() if _is_unclaimed(claims.get(ascii(p)), it)], []
        new, left_over = [], []
        for marker, identity in settled.items():
            path = marker.removesuffix(suffix)
            if path == marker or path.endswith(suffix) or claims.get(ascii(marker)) == identity:
                continue
            claim = claims.get(ascii(path))
            if path not in settled:
                if _is_missing(path):
                    left_over.append(marker)
            elif _is_unclaimed(claim, settled[path]):
                new.append(path)
            elif isinstance(claim, list) and claim[0] == settled[path]:
                left_over.append(marker)
        return sorted(new), left_over

    def _spend_all(self, tx: Transaction, markers: Sequence[str], settled: dict[str, str]) -> None:
        for marker in markers if self.is_mine(tx.ledger) else ():
            tx.ledger.note(self.scope, ascii(marker), settled[marker])

    def _forget(self, tx: Transaction, keys: Sequence[str]) -> None:
        for key in keys if self.is_mine(tx.ledger) else ():
            tx.ledger.note(self.scope, key, None)

    def _add_all(self, tx: Transaction, paths: Sequence[str], settled: dict[str, str]) -> None:
        if self.is_mine(tx.ledger):
            tx.ledger.expect(orders=[(self.chain, _key_of(path)) for path in paths])
            for path in paths:
                self._add(tx, path, settled[path])
            if suffix := self.source.marker:
                self._spend_all(tx, [path + suffix for path in paths], settled)
            tx.stir()

    def _add(self, tx: Transaction, path: str, identity: str) -> None:
        ledger = tx.ledger
        key = _key_of(path)
        file = [self.scope, path, identity, True]
        order = ledger.order(self.chain, key)
        if order is None or order.status in FINISHED or (order.file or [])[:3] != file[:3]:
            marker = {MARKER_PARAM: self.source.marker} if self.source.marker else {}
            params = tx.store.dump({FILE_PARAM: path, **marker}, "params")
            is_taken = order is not None
            details = (self.chain, key, tx.now, params, None, self.source.state)
            order = adding.new_order(tx.catalog, *details, id=tx.store.new_id())
            order.key += f"#{order.id}" * is_taken
            order.file, order.timed, order.steps_write = file, True, self.source.steps_write
            adding.add_order(tx, order)
        ledger.note(self.scope, ascii(path), [identity, order.id])


def _key_of(path: str) -> str:
    return printable(path).encode()[30 - MAX_NAME :].decode(errors="ignore")


def _is_missing(path: str) -> bool:
    """Asks again, since a listing may miss a file that arrives while it is made."""
    try:
        os.lstat(path)
    except FileNotFoundError:
        return True
    return False


def _is_unclaimed(claim: object, identity: str) -> bool:
    if not isinstance(claim, list):
        return True
    known, order = claim
    return order is None and known != identity
