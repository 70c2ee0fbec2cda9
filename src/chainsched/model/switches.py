"""The marks that hold back the whole scheduler, one job or one node.

Work is not touched by them: no member asks for the subqueues that they close.
"""

from collections.abc import Mapping
from typing import Any

from chainsched.model.ledger import Ledger
from chainsched.model.queues import BY_HAND, FORCED

PAUSED = "paused"
ERRORS = "errors"
"""The scope of the notes that count each job's errors in a row."""


def job_gate(label: str) -> str:
    return f"stopped\t{label}"


def node_gate(queue: str) -> str:
    return f"node\t{queue}"


def closed_gate(marks: Mapping[str, Any], queue: str, traits: int, label: str | None) -> str | None:
    """Return the mark that holds such work back, if one does."""
    if PAUSED in marks and not traits & BY_HAND:
        return PAUSED
    if (node := node_gate(queue)) in marks:
        return node if marks[node] == "stop" else None
    if label is not None and not traits & FORCED and job_gate(label) in marks:
        return job_gate(label)
    return None


def resume_job(ledger: Ledger, label: str) -> None:
    if job_gate(label) in ledger.marks:
        ledger.note(ERRORS, label, None)
        ledger.note("", job_gate(label), None)
