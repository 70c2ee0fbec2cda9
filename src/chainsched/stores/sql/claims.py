"""The part of a transaction that takes work."""

from collections.abc import Collection, Mapping, Sequence
from math import inf

from chainsched._values import once
from chainsched.model.queues import (
    KEY,
    KEY_SIZE,
    LAST,
    Claim,
    Subqueue,
    Window,
    digests,
    position,
    position_of,
    rank_and_id,
    start,
    subqueue_of,
)
from chainsched.model.records import READY, Work
from chainsched.stores.base import Claimed
from chainsched.stores.sql import codec
from chainsched.stores.sql.session import HOLDERS_OF_KEY, Request, Row, Survey
from chainsched.stores.sql.work import WorkTables
from chainsched.tasks.locks import NO_HOLDERS

Held = tuple[int, bool, float]
"""By how many, whether exclusively, and the first time set for a release."""
_NOT_HELD: Held = (*NO_HOLDERS, inf)


class Claims(WorkTables):
    _asked: Sequence[Claim] = ()
    _claimed: Sequence[tuple[Claim, list[Work]]] = ()

    windows: dict[str, Window]

    @once
    def survey(self) -> Survey:
        return self.db.survey(self.windows)

    @once
    def _lines(self) -> tuple[dict[Subqueue, int], dict[Subqueue, list[tuple[str, int]]]]:
        heads: dict[Subqueue, int] = {}
        keys: dict[Subqueue, list[tuple[str, int]]] = {}
        for text, rank, id in self.survey.heads:
            line, is_keyed, rest = text.partition(f"\n{KEY}")
            heads[subqueue := codec.subqueue_from(line)] = head = position(rank, id)
            if is_keyed:
                keys.setdefault(subqueue, []).append((KEY + rest, head))
        return heads, keys

    @property
    def _stored_heads(self) -> dict[Subqueue, int]:
        return self._lines[0]

    def keys(self, subqueue: Subqueue) -> Sequence[tuple[str, int]]:
        keys = self._lines[1].get(subqueue, ())
        self._holders[1].update(digests("".join(key for key, _ in keys)))
        return keys

    def set_windows(self, windows: Mapping[Subqueue, Window]) -> None:
        self.windows.clear()
        self.windows.update({codec.line_of(subqueue): it for subqueue, it in windows.items()})

    @property
    def subqueues(self) -> Collection[Subqueue]:
        return self._stored_heads | self._made_ready()

    def heads(self) -> dict[Subqueue, int]:
        heads = dict(self._stored_heads)
        for subqueue, works in self._made_ready().items():
            heads[subqueue] = min(heads.get(subqueue, LAST), *map(position_of, works))
        return heads

    def _made_ready(self) -> dict[Subqueue, list[Work]]:
        ready: dict[Subqueue, list[Work]] = {}
        for work in self._dirty.values():
            if work.status is READY:
                ready.setdefault(subqueue_of(work), []).append(work)
        return ready

    @once
    def _holders(self) -> tuple[dict[str, Held], set[str]]:
        """How each resource is held, and the digests for which that is known."""
        return self._less_releases(self.survey.holders), set()

    def _less_releases(self, rows: list[Row]) -> dict[str, Held]:
        held = {name: (count, bool(alone), frees or inf) for name, count, alone, frees in rows}
        for resource, _ in self._released:
            if known := held.get(resource):
                held[resource] = (max(known[0] - 1, 0), False, known[2])
        for at, resource, _ in self._released_later:
            if known := held.get(resource):
                held[resource] = (*known[:2], min(known[2], at))
        return held

    def _held(self, resource: str) -> Held:
        held, known = self._holders
        if resource[0] == KEY and (digest := resource[:KEY_SIZE]) not in known:
            known.add(digest)
            held |= self._less_releases(self.db.query(HOLDERS_OF_KEY, (digest, digest)))
        return held.get(resource, _NOT_HELD)

    def holders(self, resource: str) -> tuple[int, bool]:
        return self._held(resource)[:2]

    def frees_at(self, resource: str) -> float:
        return self._held(resource)[2]

    def claim(
        self, claims: Sequence[Claim], free: dict[object, int], owner: str | None, now: float
    ) -> Claimed:
        claimed: Claimed = []
        self._claimed, self._add_claimed = claimed, claimed.append
        ready, unpromised, asked = self._made_ready(), dict(free), []
        for claim in claims:
            # What this transaction has made ready, and would get back, is written only once.
            kept = [] if claim.needs else self._ahead(claim, ready, unpromised[claim.lane])
            for work in kept:
                start(work, owner, now, (), claim.on_interrupt)
                self.save(work)
            if kept:
                claimed.append((claim, kept))
                free[claim.lane] -= len(kept)
                unpromised[claim.lane] -= len(kept)
            left = claim.count - len(kept)
            waiting = (work for it in claim.subqueues for work in ready.get(it, ()))
            is_stored = claim.first == claim.before - 1 or any(
                it in self._stored_heads for it in claim.subqueues
            )
            if left and (is_stored or any(work.status is READY for work in waiting)):
                unpromised[claim.lane] -= left
                asked.append((claim, left))
        lanes = list(free)
        self.batch.free = [free[lane] for lane in lanes]
        asked = [(claim, left) for claim, left in asked if free[claim.lane]]
        self._asked = [claim for claim, _ in asked]
        self.batch.requests = [
            Request(
                [codec.line_of(subqueue, claim.keys) for subqueue in claim.subqueues],
                lanes.index(claim.lane),
                left,
                (*rank_and_id(claim.first), *rank_and_id(claim.before), claim.newest),
                [
                    (it.resource, it.most, int(it.exclusive), now if it.per else None)
                    for it in claim.needs
                ],
                codec.claim_data(owner, now, claim),
            )
            for claim, left in asked
        ]
        return claimed

    def _ahead(self, claim: Claim, ready: dict[Subqueue, list[Work]], room: int) -> list[Work]:
        before = min(claim.before, *(self._stored_heads.get(it, LAST) for it in claim.subqueues))
        if claim.first == claim.before - 1:
            before = claim.before
        works = [
            work
            for subqueue in claim.subqueues
            for work in ready.get(subqueue, ())
            if work.status is READY
            and claim.first <= position_of(work) < before
            and work.id <= claim.newest
        ]
        return sorted(works, key=position_of)[: max(min(claim.count, room), 0)]

    def take_claimed(self, found: list[Row]) -> bool:
        """After the commit: add the rows that the database has given to the list of `claim`.

        Return whether all of them could be read.
        """
        by_request: dict[int, list[Row]] = {}
        for number, *row in found:
            claim = self.batch.requests[number].claim
            by_request.setdefault(number, []).append((*row, "running", claim))
            self._known.pop(row[0], None)
            self._dirty.pop(row[0], None)
        for number, rows in by_request.items():
            self._add_claimed((self._asked[number], sorted(self.adopt(rows), key=position_of)))
        return not (found and self.set_aside)
