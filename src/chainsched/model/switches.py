"""The marks that hold back the whole scheduler, one job or one node.

Work is not touched by them: no member asks for the subqueues that they close.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from chainsched.model.ledger import Ledger
from chainsched.model.queues import BY_HAND, FORCED

PAUSED = "paused"
LAST_PAUSE = "was paused"
"""For a while after a pause, until the times that it has covered are dealt with."""
ERRORS = "errors"
"""The scope of the notes that count each job's errors in a row."""
STOPS = "stops", "latest"
"""The note that has, for each job, when it was last stopped and, if so, when it was resumed."""
STOPS_KEPT = 30 * 86400


def job_gate(label: str) -> str:
    return f"stopped\t{label}"


def node_gate(queue: str) -> str:
    return f"node\t{queue}"


def awaited(chain: str) -> str:
    """Only the orders of a chain with this mark pay for a look at who waits for them."""
    return f"awaited\t{chain}"


class Lapse(NamedTuple):
    """A stretch in which an entry's times were not acted on."""

    since: float
    until: float
    why: str
    skips: bool
    """Whether they are skipped, or else follow the entry's `misfire`."""


def last_pause(marks: Mapping[str, Any]) -> Lapse:
    since, until, catch_up = marks.get(LAST_PAUSE) or (inf, inf, True)
    return Lapse(since, until, "the scheduler was paused", not catch_up)


def pause(ledger: Ledger, now: float, until: float | None, catch_up: bool) -> None:
    last = last_pause(ledger.marks)
    since = _window(ledger.marks).get(
        "since", min(last.since, now) if now - last.until < 1 else now
    )
    ledger.note("", PAUSED, {"since": since, "until": until, "catch_up": catch_up})


def resume(ledger: Ledger, now: float) -> None:
    if window := _window(ledger.marks):
        until = min(now, paused_until(ledger.marks))
        ledger.note("", LAST_PAUSE, [window["since"], until, window["catch_up"]])
    ledger.note("", PAUSED, None)


def _window(marks: Mapping[str, Any]) -> Mapping[str, Any]:
    mark = marks.get(PAUSED)
    return mark if isinstance(mark, dict) else {}


def paused_since(marks: Mapping[str, Any]) -> float:
    return float(_window(marks).get("since", -inf))


def paused_until(marks: Mapping[str, Any]) -> float:
    return _window(marks).get("until") or inf


def holds_entries(marks: Mapping[str, Any]) -> bool:
    """Whether entries stay due through the pause, to follow their `misfire` after it."""
    return bool(_window(marks).get("catch_up"))


def closed_gate(marks: Mapping[str, Any], queue: str, traits: int, label: str | None) -> str | None:
    """Return the mark that holds such work back, if one does."""
    if PAUSED in marks and not traits & BY_HAND:
        return PAUSED
    if (node := node_gate(queue)) in marks:
        return node if marks[node] == "stop" else None
    if label is not None and not traits & FORCED and job_gate(label) in marks:
        return job_gate(label)
    return None


def stop_job(ledger: Ledger, label: str, reason: str, now: float) -> None:
    """One that is stopped already keeps the first reason."""
    if job_gate(label) not in ledger.marks:
        _note_stop(ledger, label, now, now, None)
        ledger.note("", job_gate(label), reason)


def resume_job(ledger: Ledger, label: str, now: float) -> None:
    if job_gate(label) in ledger.marks:
        ledger.note(ERRORS, label, None)
        _note_stop(ledger, label, now, last_stop(ledger, label)[0], now)
        ledger.note("", job_gate(label), None)


def last_stop(ledger: Ledger, label: str) -> Sequence[Any]:
    return (ledger.noted(*STOPS) or {}).get(label) or (None, None)


def _note_stop(ledger: Ledger, label: str, now: float, *span: float | None) -> None:
    stops = (ledger.noted(*STOPS) or {}).items()
    kept = {its: it for its, it in stops if (it[1] or now) > now - STOPS_KEPT}
    ledger.note(*STOPS, kept | {label: span})
