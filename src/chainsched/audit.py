"""`scheduler.audit`: who has done what, when and why."""

import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from math import inf
from typing import Any

from attrs import Factory, define

from chainsched import payloads
from chainsched._values import MAX_NAME, check_page, checked_name, printable, timestamp
from chainsched.engine.assembly import Engine
from chainsched.engine.views import Action
from chainsched.model import journal, orders
from chainsched.model.records import JournalRecord
from chainsched.model.transaction import Transaction
from chainsched.stores.base import StoreError

Thing = Sequence[str]
"""Its kind and what names it, such as `("entry", "report")` or `("order", "etl", "march")`."""


@define
class Recording:
    """What the caller has to say of an action, once it knows."""

    changed: bool = True
    result: str | None = None
    things: list[Thing] = Factory(list)
    """Others on whose pages it is to show."""


class Audit:
    """`scheduler.audit`: who has asked for what, and what came of it."""

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    @contextmanager
    def recording(
        self,
        action: str,
        *,
        who: str,
        via: str = "python",
        about: Thing | None = None,
        details: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> Iterator[Recording]:
        """Record what the block does. That is stored first, so nothing is done without a record."""
        data = {
            "action": checked_name(action, "an action"),
            "who": _cut(who),
            "via": checked_name(via, "via"),
            "about": about and [*map(_cut, about)],
            "details": payloads.dump(dict(details or {}), "details"),
            "reason": reason and reason[: orders.MAX_REASON],
        }
        topics = [journal.ACTIONS, _topic(("who", who)), *([_topic(about)] if about else [])]
        write = self._engine().transactions.write

        def begin(tx: Transaction) -> JournalRecord:
            tx.ledger.file(topics, record := JournalRecord(tx.store.new_id(), tx.now, data))
            return record

        def end(tx: Transaction, outcome: str, result: str | None) -> None:
            tx.ledger.unfile(topics, record.id)
            ending = {"outcome": outcome, "result": result and result[: orders.MAX_REASON]}
            every = dict.fromkeys([*topics, *map(_topic, recording.things)])
            tx.ledger.file(every, record._replace(data=data | ending))

        record, recording = write(begin), Recording()
        try:
            yield recording
        except Exception as error:
            is_the_stores = any(isinstance(it, StoreError) for it in (error, error.__cause__))
            is_refusal = not (is_the_stores or recording.things)
            text = str(error.args[0]) if error.args else type(error).__name__
            with suppress(StoreError):
                write(end, "refused" if is_refusal else "unknown", text)
            raise
        with suppress(StoreError):  # it is done, and the caller must not think otherwise
            write(end, "done" if recording.changed else "no_change", recording.result)

    def list(
        self,
        *,
        about: Thing | None = None,
        who: str | None = None,
        since: datetime | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> builtins.list[Action]:
        """Return the actions on one thing, or by one person, or all of them; the newest first."""
        engine = self._engine()
        check_page(limit, offset)
        if about is not None and who is not None:
            raise ValueError("pass about= or who=, not both")
        thing, zone = about if who is None else ("who", who), engine.catalog.zone
        topic = _topic(thing) if thing else journal.ACTIONS
        start = -inf if since is None else timestamp(since, zone)
        return [
            Action(
                id=str(id),
                at=datetime.fromtimestamp(at, zone),
                who=data["who"],
                via=data["via"],
                action=data["action"],
                about=tuple(data["about"]) if data["about"] else None,
                details=payloads.load(data["details"]),
                reason=data["reason"],
                outcome=data.get("outcome", "unknown"),
                result=data.get("result"),
            )
            for id, at, data in engine.transactions.read(
                lambda it: it.journal(topic, start, limit, offset)
            )
        ]


def _cut(name: str) -> str:
    """So that any store can index it."""
    return printable(name).encode()[:MAX_NAME].decode(errors="ignore")


def _topic(thing: Thing) -> str:
    if isinstance(thing, str) or not 0 < len(thing) <= 3:
        raise TypeError(f'a thing is its kind and its names, as in ("entry", "report"): {thing!r}')
    return journal.about(thing[0][:20], *map(_cut, thing[1:]))
