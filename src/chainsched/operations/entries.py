"""Operations on the scheduler as a whole, and on its entries."""

from bisect import insort
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice

from attrs import asdict

import chainsched
from chainsched import Predictor, Timetable, as_timetable
from chainsched._pacing import give_way
from chainsched.operations.base import Base, Data, operation, page, read_time
from chainsched.operations.plain import run_data
from chainsched.types import EntriesBy

RECENT = 5


class EntryOperations(Base):
    @operation("info")
    def health(self) -> Data:
        """ok, is_started, is_paused, paused_until, problems, running, members, stopped_jobs, now.

        `timezone` names the scheduler's zone.
        """
        scheduler = self._scheduler
        health, now = scheduler.health(), scheduler.now()
        return {
            **asdict(health),
            "ok": health.is_working,
            "stopped_jobs": scheduler.stopped_jobs(),
            "now": now,
            "timezone": _zone_name(now),
        }

    @operation("no_add")
    def pause_all(self, until: str | None = None, catch_up: bool = False) -> Data:
        """Skip recurring times, and start nothing but what is started by hand.

        It ends by itself at `until`. With `catch_up`, the times that it covered then follow their
        entries' misfire rules.
        """
        end = self._time(until, "until")
        self._scheduler.pause_all(until=end, catch_up=catch_up)
        return {"is_paused": True, "paused_until": end, "catch_up": catch_up}

    @operation("no_add")
    def resume_all(self) -> Data:
        """Undo pause_all."""
        self._scheduler.resume_all()
        return {"is_paused": False}

    @operation("info")
    def entries(
        self,
        search: str | None = None,
        by: EntriesBy = "id",
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """total, and a page of the entries whose id contains `search`, by "id" or "next_run"."""
        page(limit, offset)
        found = self._scheduler.find_entries(search, limit=limit, offset=offset, by=by)
        total = self._scheduler.count_entries(search)
        return {"total": total, "entries": [self._entry(entry) for entry in found]}

    @operation("info")
    def entry(self, id: str) -> Data:
        """One entry as in `entries`, with its `upcoming` times and its `explanation`."""
        scheduler = self._scheduler
        return {
            **self._entry(scheduler.get(id)),
            "upcoming": scheduler.upcoming(id, limit=RECENT),
            "explanation": scheduler.explain(id),
        }

    @operation("info")
    def explain(self, id: str, at: str | None = None) -> Data:
        """Why the entry did or did not run at a time, or else what it waits for now."""
        return {"id": id, "explanation": self._scheduler.explain(id, self._time(at, "at"))}

    @operation("info")
    def timeline(
        self, since: str | None = None, until: str | None = None, limit: int = 100
    ) -> Data:
        """The `past` and `coming` runs nearest to now, oldest first; by default a day each way.

        `more_past` and `more_coming` say that `limit` may have left some out.
        """
        page(limit)
        scheduler, now = self._scheduler, self._scheduler.now()
        start = self._time(since, "since") or now - timedelta(days=1)
        end = self._time(until, "until") or max(start, now) + timedelta(days=1)
        past = scheduler.history.list(since=start, until=end, limit=limit + 1)
        give_way()
        # The first n times from now all belong to the n entries that are due soonest.
        entries = scheduler.find_entries(limit=limit + 1, by="next_run")
        due = [it for it in entries if it.next_run and it.next_run.timestamp() < end.timestamp()]
        coming = soonest(scheduler, due, max(start, now), end, limit + 1)
        return {
            "since": start,
            "now": now,
            "until": end,
            "past": [run_data(run) for run in reversed(past[:limit])],
            "coming": coming[:limit],
            "more_past": len(past) > limit,
            "more_coming": max(len(coming), len(due)) > limit,
        }

    @operation("info")
    def preview(self, trigger: str, id: str | None = None, limit: int = 5) -> Data:
        """The `description` and next `times` of a pattern or a time, in an entry's zone."""
        page(limit)
        now = self._now_for(id)
        timetable = self._timetable(trigger, now)
        times = list(islice(Predictor(timetable, now), limit))
        return {"description": timetable.describe(), "timezone": _zone_name(now), "times": times}

    @operation("no_add")
    def run_now(self, id: str, params: Data | None = None, due: str | None = None) -> Data:
        """Run an entry once: for now, or for `due`, which is a past time or a business day.

        Gives the run's `id`, `due` and `status`. If that is "skipped", `reason` says why.
        """
        wanted = None if due is None else self._day_or_time(due, "due")
        run = self._scheduler.run_now(id, params=params, due=wanted)
        data = {"id": run.id, "due": run.due, "status": run.status, "reason": None}
        if data["status"] == "skipped":
            for record in self._scheduler.history.list(id=run.id, limit=1):
                data |= {"due": record.due, "reason": record.reason}
        return data

    @operation("no_add")
    def backfill(
        self, id: str, since: str, until: str, rerun: bool = False, dry_run: bool = False
    ) -> Data:
        """Run an entry for its past times from `since` and before `until`, and give those `times`.

        Those that have succeeded are left out, unless `rerun`. With `dry_run` nothing is run.
        """
        start, end = self._day_or_time(since, "since"), self._day_or_time(until, "until")
        times = self._scheduler.backfill(id, since=start, until=end, rerun=rerun, dry_run=dry_run)
        return {"id": id, "times": times, "dry_run": dry_run}

    @operation("no_add")
    def cancel_backfill(self, id: str) -> Data:
        """Drop the times of an entry's backfill that have no run yet. `dropped` is their number."""
        return {"id": id, "dropped": self._scheduler.cancel_backfill(id)}

    @operation("no_add")
    def pause(self, id: str) -> Data:
        """Skip an entry's times."""
        self._scheduler.pause(id)
        return self.entry(id)

    @operation("no_add")
    def resume(self, id: str) -> Data:
        """Undo `pause`, and resume the entry's job if that is stopped."""
        self._scheduler.resume(id)
        return self.entry(id)

    @operation("all")
    def reschedule(self, id: str, trigger: str) -> Data:
        """Give an entry a pattern, or one time."""
        self._scheduler.reschedule(id, self._timetable(trigger, self._now_for(id)))
        return self.entry(id)

    def _entry(self, entry: "chainsched.Entry") -> Data:
        give_way()
        recent = self._scheduler.history.list(entry.id, limit=RECENT)
        return {
            "id": entry.id,
            "name": entry.name,
            "description": entry.description,
            "pattern": getattr(entry.trigger, "text", None),
            "timezone": _zone_name(self._scheduler.now().astimezone(entry.timezone)),
            "next_run": entry.next_run,
            "paused": entry.paused,
            "stored": entry.stored,
            "recent": [run_data(run) for run in recent],
        }

    def _now_for(self, id: str | None) -> datetime:
        now = self._scheduler.now()
        return now if id is None else now.astimezone(self._scheduler.get(id).timezone)

    def _timetable(self, text: str, now: datetime) -> Timetable:
        is_time = text[:4].isdecimal() and text[4:5] == "-"
        trigger = read_time(text, "trigger", now) if is_time else text
        return as_timetable(trigger, self._scheduler.dialect)


def soonest(
    scheduler: "chainsched.Scheduler",
    entries: Iterable["chainsched.Entry"],
    start: datetime,
    end: datetime,
    limit: int,
) -> list[Data]:
    """Return the first `limit` due times of these entries, from `start` and before `end`."""
    found: list[Data] = []
    for entry in entries:
        give_way()
        try:
            times = scheduler.upcoming(entry.id, since=start, until=end, limit=limit)
        except KeyError:  # a one-off that has just run
            continue
        about = {"entry": entry.id, "name": entry.name, "paused": entry.paused}
        for due in times:
            # By timestamp: datetimes of one zone compare by the wall clock, which may repeat.
            insort(found, {"due": due, **about}, key=lambda start: start["due"].timestamp())
        if len(found) >= limit:
            del found[limit:]
            end = found[-1]["due"]
    return found


def _zone_name(moment: datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None) or moment.tzname()
