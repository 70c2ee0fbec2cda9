"""Which collectors and directories are being polled."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from chainsched.chains.chain import JobChain
from chainsched.collectors.base import TaskCollector
from chainsched.engine.collecting import CollectorPoller
from chainsched.engine.directories import ChangePoller, DirectoryPoller, FilePoller
from chainsched.engine.polling import Poller

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


class Sources:
    """The pollers that the catalog calls for. The engine's lock guards them."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._pollers: dict[Hashable, Poller] = {}

    def open(self) -> list[Poller]:
        """Start a poller for each source that has none, and return the new ones."""
        catalog = self._engine.catalog
        before = set(self._pollers.values())
        for id, entry in catalog.entries.items():
            if entry.events is not None:
                self.follow_entry(id)
        self.follow_chains()
        for collector in catalog.collectors:
            self.follow_collector(collector)
        return [poller for poller in self._pollers.values() if poller not in before]

    def close(self) -> None:
        while self._pollers:
            self._pollers.popitem()[1].close()

    def follow_entry(self, id: str) -> Poller | None:
        entry = self._engine.catalog.entries.get(id)
        events, poller = entry and entry.events, self._pollers.get(id)
        if getattr(poller, "events", None) == events:
            return None
        return self._put(id, ChangePoller(self._engine, entry) if entry and events else None)

    def follow_collector(self, collector: TaskCollector) -> Poller | None:
        wanted = self._engine.is_active and collector in self._engine.catalog.collectors
        return self._put(collector, CollectorPoller(self._engine, collector) if wanted else None)

    def follow_chains(self) -> None:
        chains = [c for c in self._engine.catalog.named.values() if isinstance(c, JobChain)]
        wanted = {(chain.name, source): None for chain in chains for source in chain.sources}
        for key in [key for key in self._pollers if isinstance(key, tuple) and key not in wanted]:
            self._put(key, None)
        for name, source in wanted:
            if (name, source) not in self._pollers:
                self._put((name, source), FilePoller(self._engine, name, source))

    def _put(self, key: Hashable, poller: Poller | None) -> Poller | None:
        if old := self._pollers.pop(key, None):
            old.close()
            if isinstance(old, DirectoryPoller):
                self._engine.events.chores.post(old, old.hand_over)
        if poller is None or not self._engine.is_active:
            return None
        self._pollers[key] = poller
        poller.soon()
        return poller
