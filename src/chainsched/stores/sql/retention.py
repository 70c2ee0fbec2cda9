"""Dropping what is past the store's retention, a slice at a time, without reading any payload."""

from chainsched.stores.sql.work import WorkTables, descendants

ORDERS = 200
RUNS = 2000


def prune(tables: WorkTables, cutoff: float, start: int) -> int | None:
    """Go on from the run numbered `start`. Return the next start, or None if that was all."""
    db = tables.db
    tables.run("DELETE FROM chainsched_absent WHERE since < ?", cutoff)
    sql = "SELECT id FROM chainsched_work WHERE ended < ? ORDER BY ended LIMIT ?"
    if ids := [id for (id,) in db.query(sql, (cutoff, ORDERS))]:
        among, arg = db.among(ids)
        # First, and all or none: one of them may have been taken up again since.
        same = f"(SELECT count(*) FROM chainsched_work WHERE id {among} AND ended < ?) = ?"
        sql = f"DELETE FROM chainsched_work WHERE id {among} AND ended < ? AND {same}"
        tables.run(sql, arg, cutoff, arg, cutoff, len(ids), is_required=True)
        tables.run(f"DELETE FROM chainsched_steps WHERE root {among}", arg)
        tables.run(f"DELETE FROM chainsched_work WHERE id IN ({descendants(among)})", arg)
    sql = "SELECT seq, ended FROM chainsched_runs WHERE seq > ? ORDER BY seq LIMIT ?"
    old = [seq for seq, ended in db.query(sql, (start, RUNS)) if ended < cutoff]
    if old:  # an entry's last run stays, however old, so that `explain` has something to say
        tables.run(
            "DELETE FROM chainsched_runs AS run WHERE seq > ? AND seq <= ? AND ended < ? AND ("
            "NOT EXISTS (SELECT 1 FROM chainsched_entries WHERE id = run.entry) OR EXISTS ("
            "SELECT 1 FROM chainsched_runs WHERE entry = run.entry AND seq > run.seq))",
            start,
            old[-1],
            cutoff,
        )
    if len(old) == RUNS:
        return int(old[-1])
    return start if len(ids) == ORDERS else None
