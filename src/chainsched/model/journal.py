"""What has been done and decided, under the topics that it is looked up by.

Operators' actions are in it, and so is each reason that could not be worked out later.
"""

from typing import Any

from chainsched.model.records import JournalRecord
from chainsched.model.transaction import Transaction

ACTIONS = "actions"
"""Each action is under this topic too."""
HOLIDAYS = "facts\tholidays"
KEPT = 90 * 86400.0
"""Seconds for which it is kept, if history is kept for less."""


def about(*thing: str) -> str:
    return "\t".join((ACTIONS, *thing))


def times_of(entry: str) -> str:
    """The topic of what has moved or delayed an entry's times."""
    return f"facts\tentry\t{entry}"


def rerun_of(work: int) -> str:
    return f"facts\trerun\t{work}"


def request(*names: str) -> str:
    """The topic that says whether a request to add an order was carried out."""
    from hashlib import sha256

    return f"facts\trequest\t{sha256(ascii(names).encode()).hexdigest()}"


def topics_of(entry: str) -> tuple[str, str]:
    return about("entry", entry), times_of(entry)


def write(tx: Transaction, topic: str, kind: str, **data: Any) -> None:
    tx.ledger.file([topic], JournalRecord(tx.store.new_id(), tx.now, {"kind": kind, **data}))
