"""Operations on entries."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import chainsched
from chainsched import Timetable, as_timetable
from chainsched._pacing import give_way
from chainsched.operations.base import (
    BadInput,
    Base,
    Data,
    NotFound,
    done,
    operation,
    page,
    when,
)
from chainsched.operations.plain import run_data, zone_name
from chainsched.operations.runs import started
from chainsched.support import counted
from chainsched.types import EntriesBy

RECENT = 5
STEERING = ("stopped", "original", "moved_from", "overlap", "misfire", "jitter")
ENTRY = ("entry", "id")


class EntryOperations(Base):
    @operation("info")
    def entries(
        self,
        search: str | None = None,
        by: EntriesBy = "id",
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """total, and a page of the entries with `search` in id or job, by "id" or "next_run"."""
        page(limit, offset)
        found = self._scheduler.find_entries(search, limit=limit, offset=offset, by=by)
        is_last = by == "id" and len(found) < limit and (found or not offset)
        total = offset + len(found) if is_last else self._scheduler.count_entries(search)
        return {"total": total, "entries": self._entries(found)}

    @operation("info")
    def entry(self, id: str) -> Data:
        """One entry as in `entries`, with `upcoming`, `explanation`, `unfinished` and `audit`."""
        scheduler = self._scheduler
        return {
            **self._entries([scheduler.get(id)])[0],
            "upcoming": scheduler.upcoming(id, limit=RECENT),
            "explanation": scheduler.explain(id),
            "unfinished": len(scheduler.history.unfinished(id)),
            "audit": self._trail("entry", id),
        }

    @operation("info")
    def explain(self, id: str, at: str | None = None) -> Data:
        """Why the entry did or did not run at a time in its zone, or else what it waits for now."""
        moment = None if at is None else self._entry_time(at, "at")
        return {"id": id, "explanation": self._scheduler.explain(id, moment)}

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
        """The `description`, `timezone` and next `times` of a pattern or a time, for an entry.

        Holidays and bounds are applied. `warning` says if a reschedule would end the entry.
        """
        page(limit)
        found = self._scheduler.preview(self._timetable(trigger), id, limit=limit)
        return {
            "description": found.description,
            "timezone": zone_name(self._scheduler.now().astimezone(found.timezone)),
            "times": found.times,
            "warning": _warning(found) if id else None,
        }

    @operation("no_add", ENTRY)
    def run_now(self, id: str, params: Data | None = None, due: str | None = None) -> Data:
        """Run an entry once: for now, or for `due`, which is a past time or a business day.

        Gives the run's `id`, `due` and `status`. If that is "skipped", `reason` says why.
        """
        wanted = None if due is None else self._day_or_time(due, "due")
        run = self._scheduler.run_now(id, params=self._params(params), due=wanted)
        data = {**started(self._scheduler, run), "due": run.due, "reason": None}
        if data["status"] == "skipped":
            for record in self._scheduler.history.list(id=run.id, limit=1):
                data |= done(False, "", f"It was not run: {record.reason}.", reason=record.reason)
        return data

    @operation("no_add", ENTRY)
    def backfill(
        self, id: str, since: str, until: str, rerun: bool = False, dry_run: bool = False
    ) -> Data:
        """Run an entry for its past times from `since` and before `until`, and give those `times`.

        Those that have succeeded are left out, unless `rerun`. With `dry_run` nothing is run.
        """
        start, end = self._day_or_time(since, "since"), self._day_or_time(until, "until")
        times = self._scheduler.backfill(id, since=start, until=end, rerun=rerun, dry_run=dry_run)
        number, or_else = counted(len(times), "time"), "There is nothing to run in that span."
        if times:
            or_else = f"{number} would run, from {when(times[0])} to {when(times[-1])}."
        did = f"Queued {number}, to run one after another."
        return done(times and not dry_run, did, or_else, id=id, times=times, dry_run=dry_run)

    @operation("no_add", ENTRY)
    def cancel_backfill(self, id: str) -> Data:
        """Drop the times of an entry's backfill that have no run yet. `dropped` is their number."""
        dropped = self._scheduler.cancel_backfill(id)
        did = f"Dropped {counted(dropped, 'time')}. The run whose turn it is goes on."
        return done(dropped, did, "No time of a backfill was waiting.", id=id, dropped=dropped)

    @operation("no_add", ENTRY)
    def pause(self, id: str) -> Data:
        """Skip an entry's times."""
        changed = self._scheduler.pause(id)
        return self.entry(id) | done(changed, "Paused the entry.", "It was already paused.")

    @operation("no_add", ENTRY)
    def resume(self, id: str) -> Data:
        """Undo `pause`. A job that is `stopped` stays so, until resume_job."""
        changed, entry = self._scheduler.resume(id), self._after(id)
        still = f" Its job is stopped {entry['stopped']}." if entry.get("stopped") else ""
        return entry | done(changed, f"Resumed the entry.{still}", f"It was not paused.{still}")

    @operation("all", ENTRY)
    def reschedule(self, id: str, trigger: str, dry_run: bool = False) -> Data:
        """Give an entry a pattern, or one time to come, until restore_schedule.

        With `dry_run`, `is_drastic` says whether that would be the end of the entry.
        """
        timetable = self._timetable(trigger)
        preview = self._scheduler.preview(timetable, id, limit=1)
        if dry_run:
            would = f"It would be scheduled: {preview.description}. {_warning(preview) or ''}"
            is_drastic = preview.is_one_off == bool(preview.times)
            return done(False, "", would.strip(), id=id, is_drastic=is_drastic)
        self._scheduler.reschedule(id, timetable)
        did = f"It is now scheduled: {preview.description}. {_warning(preview) or ''}"
        return self._after(id) | done(True, did.strip())

    @operation("all", ENTRY)
    def move_next_run(self, id: str, to: str) -> Data:
        """Move only an entry's next run. The times that it is moved past have no run."""
        scheduler, time = self._scheduler, self._entry_time(to, "to")
        zone = scheduler.get(id).timezone
        scheduler.move_next_run(id, time)
        shown = time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
        return self._after(id) | done(True, f"Moved the next run to {when(shown)}.")

    @operation("all", ENTRY)
    def restore_schedule(self, id: str) -> Data:
        """Undo reschedule and move_next_run."""
        changed = self._scheduler.restore_schedule(id)
        return self._after(id) | done(
            changed, "It has its own times again.", "It had its own times."
        )

    def _after(self, id: str) -> Data:
        try:
            return self.entry(id)
        except NotFound:  # a one-off that has run at once
            return {"id": id}

    def _entries(self, entries: list["chainsched.Entry"]) -> list[Data]:
        recent = self._scheduler.history.recent([it.id for it in entries], limit=RECENT)
        return [self._entry(entry, recent[entry.id]) for entry in entries]

    def _entry(self, entry: "chainsched.Entry", recent: list["chainsched.Run"]) -> Data:
        give_way()
        return {
            "id": entry.id,
            "name": entry.name,
            "description": entry.description,
            "pattern": getattr(entry.trigger, "text", None),
            "timezone": zone_name(self._scheduler.now().astimezone(entry.timezone)),
            "next_run": entry.next_run,
            "paused": entry.paused,
            "stored": entry.stored,
            **{name: getattr(entry, name) for name in STEERING},
            "recent": [run_data(run) for run in recent],
        }

    def _timetable(self, text: str) -> Timetable:
        if not (text := " ".join(text.split())):
            raise BadInput('give a pattern such as "30 2 * * *", or a time')
        is_time = text[:4].isdecimal() and text[4:5] == "-"
        trigger = self._entry_time(text, "trigger") if is_time else text
        return as_timetable(trigger, self._scheduler.dialect)


def _warning(preview: "chainsched.Preview") -> str | None:
    if not preview.times:
        return "That time has passed." if preview.is_one_off else "It has no further times."
    return "After that one run the entry is removed." if preview.is_one_off else None


def soonest(
    scheduler: "chainsched.Scheduler",
    entries: Iterable["chainsched.Entry"],
    start: datetime,
    end: datetime,
    limit: int,
) -> list[Data]:
    """Return the first `limit` due times of these entries, from `start` and before `end`."""
    by_id = {entry.id: entry for entry in entries}
    return [
        {"due": due, "entry": id, "name": it.name, "paused": it.paused, "stopped": it.stopped}
        for due, id in scheduler.coming(by_id, since=start, until=end, limit=limit)
        for it in [by_id[id]]
    ]
