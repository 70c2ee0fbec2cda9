"""The journal, in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice
from math import inf

from chainsched.model.journal import ACTIONS, topics_of
from chainsched.model.records import JournalRecord

KEPT = 300_000
"""Filings of actions, and as many of facts, so that neither crowds the other out."""


class Journal:
    def __init__(self) -> None:
        self._topics: dict[str, dict[int, JournalRecord]] = {}
        self._filed: tuple[OrderedDict[tuple[str, int], None], ...] = (OrderedDict(), OrderedDict())
        self.forgotten_before = -inf
        """Facts from before then may be gone."""

    def file(self, topics: Iterable[str], record: JournalRecord) -> None:
        for topic in topics:
            self._topics.setdefault(topic, {})[record.id] = record
            filed = self._filed[is_action := topic.startswith(ACTIONS)]
            filed[topic, record.id] = None
            if len(filed) > KEPT and (oldest := self._take(*next(iter(filed)))) and not is_action:
                self.forgotten_before = oldest.at

    def unfile(self, topics: Iterable[str], id: int) -> None:
        for topic in topics:
            self._take(topic, id)

    def _take(self, topic: str, id: int) -> JournalRecord | None:
        self._filed[topic.startswith(ACTIONS)].pop((topic, id), None)
        record = (records := self._topics.get(topic, {})).pop(id, None)
        if record and not records:
            del self._topics[topic]
        return record

    def read(
        self, topic: str, since: float, limit: int | None, offset: int = 0
    ) -> list[JournalRecord]:
        records = self._topics.get(topic, {})
        found = (records[id] for id in sorted(records, reverse=True) if records[id].at >= since)
        return list(islice(found, offset, limit and offset + limit))

    def rename(self, old: str, new: str) -> None:
        for before, after in zip(topics_of(old), topics_of(new), strict=True):
            for record in self._topics.pop(before, {}).values():
                self.file([after], record)
