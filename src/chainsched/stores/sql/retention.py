"""Dropping what is past the store's retention, a slice at a time, without reading any payload."""

from chainsched.model import journal
from chainsched.model.tallies import HOUR, MINUTE, MINUTES_KEPT
from chainsched.stores.sql.codec import NEVER
from chainsched.stores.sql.session import Statement
from chainsched.stores.sql.work import WorkTables

ORDERS = 200
RUNS = 2000
PLACES_KEPT, RECEIPTS_KEPT = 60, 86400
"""Seconds: for a rate's place that is free again, and for a sender's last receipt."""
# An entry's last run stays, however old, so that `explain` has something to say.
_SPARE = """
SELECT seq FROM chainsched_runs AS run WHERE seq > ? AND seq <= ? AND ended < ? AND (
    NOT EXISTS (SELECT 1 FROM chainsched_entries WHERE id = run.entry)
    OR EXISTS (SELECT 1 FROM chainsched_runs WHERE entry = run.entry AND seq > run.seq))
"""


def prune(tables: WorkTables, now: float, keep: float | None, start: int) -> int | None:
    """Go on from the run numbered `start`. Return the next start, or None if that was all."""
    db, cutoff = tables.db, now - keep if keep else -NEVER
    sql = "SELECT id FROM chainsched_work WHERE ended < ? ORDER BY ended LIMIT ?"
    if ids := [id for (id,) in db.query(sql, (cutoff, ORDERS))]:
        among, arg = db.among(ids)
        # First, and all or none: one of them may have been taken up again since.
        sql = f"DELETE FROM chainsched_work WHERE id {among} AND ended < ?"
        tables.run(sql, arg, cutoff, required=len(ids))
        tables.run(f"DELETE FROM chainsched_steps WHERE root {among}", arg)
        tables.delete_descendants([*ids, *(-id for id in ids)])
    is_behind = _prune_by_age(tables, now, cutoff)
    sql = "SELECT seq, ended FROM chainsched_runs WHERE seq > ? ORDER BY seq LIMIT ?"
    old = [seq for seq, ended in db.query(sql, (start, RUNS)) if ended < cutoff]
    if old and (spare := db.query(_SPARE, (start, old[-1], cutoff))):
        among, arg = db.among([seq for (seq,) in spare])
        tables.run(f"DELETE FROM chainsched_runs WHERE seq {among}", arg)
    if len(old) == RUNS:
        return int(old[-1])
    return start if is_behind or len(ids) == ORDERS else None


def _prune_by_age(tables: WorkTables, now: float, cutoff: float) -> bool:
    """Return whether there is more."""
    cuts = [
        ("chainsched_absent", "", "since", cutoff),
        ("chainsched_failures", "", "ended", cutoff),
        ("chainsched_holds", "", "expires", now - PLACES_KEPT),
        ("chainsched_journal", "", "written", min(cutoff, now - journal.KEPT)),
        ("chainsched_receipts", "", "written", tables.db.time() - RECEIPTS_KEPT),
        ("chainsched_tallies", f"span = {MINUTE} AND ", "start", int(now - MINUTES_KEPT)),
        ("chainsched_tallies", f"span = {HOUR} AND ", "start", int(cutoff) - HOUR),
    ]
    oldest = "SELECT {2} FROM {0} WHERE {1}{2} < ? ORDER BY {2} LIMIT ?"
    edges = tables.db.queries([Statement(oldest.format(*it), (cut, RUNS)) for *it, cut in cuts])
    for (table, test, column, _), old in zip(cuts, edges, strict=True):
        # Not `<=`: MySQL locks the first row past a range, which an application may be holding.
        for comparison in ("<", "=") if old else ():
            tables.run(f"DELETE FROM {table} WHERE {test}{column} {comparison} ?", *old[-1])
    return any(len(old) == RUNS for old in edges)
