"""Running an entry for its past times, the oldest first and one at a time.

Those that are left are a note, and the ending of one adds the next. So no restart loses any.
"""

from collections.abc import Sequence
from math import inf

from chainsched.model import firing, timing, works
from chainsched.model.definitions import Declaration
from chainsched.model.records import BACKFILL, EntryState, RunFilter, RunRecord, Work
from chainsched.model.transaction import Transaction

MAX_TIMES = 10_000


def owed(tx: Transaction, state: EntryState, times: Sequence[float], rerun: bool) -> list[float]:
    """Leave out the times that are under way and, unless `rerun`, those that have succeeded."""
    ledger = tx.ledger
    # In the order in which a time passes through them, so that one on its way is not missed.
    ledger.noted(works.BACKFILLS, state.id)
    busy = _under_way(tx, state.id)
    times = [due for due in times if _rounded(due) not in busy]
    if rerun or not times:
        return times
    runs = ledger.runs(RunFilter(state.id, since=times[0] - 1, until=times[-1] + 1), None)
    horizon = max(ledger.forgotten_before(), -inf if tx.keep is None else tx.now - tx.keep)
    known = {_rounded(run.due) for run in runs}
    stretches = [(run.due, run.last_due) for run in runs if run.last_due]
    first_due, first_ran = state.earlier or (inf, inf)
    since = min(state.declared or inf, first_due if first_ran < horizon else inf)
    for due in times:
        is_forgotten = since <= due < horizon and _rounded(due) not in known
        if is_forgotten and not any(first <= due <= last for first, last in stretches):
            raise ValueError(
                f'some of those times of entry "{state.id}" are older than its history, which '
                "cannot tell whether they succeeded; begin later, or ask for a rerun of all"
            )
    done = succeeded(runs)
    return [due for due in times if _rounded(due) not in done]


def add(tx: Transaction, id: str, times: Sequence[float], rerun: bool) -> None:
    left, again = tx.ledger.noted(works.BACKFILLS, id) or ((), ())
    left = sorted({*left, *times})
    if len(left) > MAX_TIMES:
        raise ValueError(too_many(id, f"{len(left):,}"))
    tx.ledger.note(
        works.BACKFILLS, id, [left, sorted({*again, *(times if rerun else ())})] if left else None
    )
    tx.review(works.behind_backfill(id))


def too_many(id: str, count: str) -> str:
    return f'a backfill of entry "{id}" would have {count} times, and the limit is {MAX_TIMES:,}'


def left_of(noted: Sequence[Sequence[float]] | None) -> Sequence[float]:
    return noted[0] if noted else ()


def cancel(tx: Transaction, id: str) -> int:
    """Drop the times that have no run yet, and return their number."""
    left, again = tx.ledger.noted(works.BACKFILLS, id) or ((), ())
    if left:
        tx.ledger.note(works.BACKFILLS, id, None)
    if again and (state := tx.ledger.entry(id)):  # others may wait for those orders
        for line in tx.ledger.lines(works.behind_order(state.name, ""), "", MAX_TIMES):
            tx.review(line)
    return len(left)


def go_on(tx: Transaction, id: str) -> None:
    ledger = tx.ledger
    noted, state = ledger.noted(works.BACKFILLS, id), ledger.entry(id)
    if not noted or not state:
        return
    if any(work.origin is BACKFILL for work in ledger.unfinished(id)):
        return
    busy = _under_way(tx, id)
    entry = timing.declaration_of(tx.catalog, state) or Declaration.from_state(state)
    left, again = list(noted[0]), set(noted[1])
    while left:
        due = left.pop(0)
        rerun = due in again
        again.discard(due)
        # An operator may have run it since.
        same = RunFilter(id, since=due - 0.001, until=due + 0.001)
        if _rounded(due) in busy or (not rerun and succeeded(ledger.runs(same, None))):
            continue
        if isinstance(firing.start(tx, entry, state, due, BACKFILL, again=rerun), Work):
            break
    ledger.note(works.BACKFILLS, id, [left, sorted(again)] if left else None)
    ledger.save_entry(state)  # so that a firing which overlaps this sees its run
    tx.stir()


def succeeded(runs: Sequence[RunRecord]) -> dict[int, float]:
    """Return the times whose last run has, by what they are rounded to."""
    tried = (run for run in runs[::-1] if run.outcome not in ("skipped", "missed"))
    last = {_rounded(run.due): run for run in sorted(tried, key=lambda run: run.ended)}
    return {due: run.due for due, run in last.items() if run.outcome == "succeeded"}


def _under_way(tx: Transaction, id: str) -> set[int]:
    return {_rounded(work.due) for work in tx.ledger.unfinished(id)}


def _rounded(due: float) -> int:
    return round(due * 1000)
