"""Operations on the scheduler as a whole: its health, load, failures and audit trail."""

from contextlib import suppress
from datetime import datetime, timedelta

from attrs import asdict

from chainsched import StoreError
from chainsched.operations.base import BadInput, Data, done, operation, page, when
from chainsched.operations.plain import zone_name
from chainsched.operations.runs import RunOperations
from chainsched.support import counted

STEPS = {1: 60, 6: 300, 24: 3600, 168: 4 * 3600, 720: 12 * 3600}
"""The seconds of each point of a chart, by the most hours that it spans."""
LANES = 30
NAMED = 10_000
"""Of the failures that are dismissed at once, so many have it in their own trails."""


class OverviewOperations(RunOperations):
    @operation("info")
    def health(self) -> Data:
        """ok, is_started, is_paused, paused_until, problems, running, members, stopped_jobs, now.

        `timezone` names the scheduler's zone.
        """
        scheduler = self._scheduler
        health, now, stopped = scheduler.health(), scheduler.now(), {}
        with suppress(StoreError):  # which is among the problems
            stopped = scheduler.stopped_jobs()
        return {
            **asdict(health),
            "ok": health.is_working,
            "stopped_jobs": stopped,
            "now": now,
            "timezone": zone_name(now),
        }

    @operation("no_add", ("scheduler",))
    def pause_all(self, until: str | None = None, catch_up: bool = False) -> Data:
        """Skip recurring times, and start nothing but what is started by hand.

        It ends by itself at `until`. With `catch_up`, the times that it covered then follow their
        entries' misfire rules.
        """
        end = self._time(until, "until")
        changed = self._scheduler.pause_all(until=end, catch_up=catch_up)
        span = f"until {when(end)}" if end else "until it is resumed"
        fate = "then follow their misfire rules" if catch_up else "are skipped"
        did = f"Paused {span}. Runs under way go on, and recurring times {fate}."
        data = {"is_paused": True, "paused_until": end, "catch_up": catch_up}
        return done(changed, did, f"It was already paused {span}.", **data)

    @operation("no_add", ("scheduler",))
    def resume_all(self) -> Data:
        """Undo pause_all."""
        return done(self._scheduler.resume_all(), "Resumed.", "It was not paused.", is_paused=False)

    @operation("info")
    def attention(self, limit: int = 20, offset: int = 0) -> Data:
        """What has failed and still needs someone: its `total`, and `groups` by job or chain.

        Each of a page of them has its `name`, `count` and `latest` failure; `names` counts them.
        """
        page(limit, offset)
        history = self._scheduler.history
        counts = history.failure_counts()
        groups = [
            {"name": name, "count": counts[name], "latest": asdict(latest)}
            for name in list(counts)[offset : offset + limit]
            for latest in history.failures(name, limit=1)
        ]
        return {"total": sum(counts.values()), "names": len(counts), "groups": groups}

    @operation("info")
    def failures(self, job: str | None = None, limit: int = 50, offset: int = 0) -> Data:
        """Those `failures` one by one, the newest first, and whether there are `more`."""
        page(limit, offset)
        found = self._scheduler.history.failures(job, limit=limit + 1, offset=offset)
        return {"failures": [asdict(it) for it in found[:limit]], "more": len(found) > limit}

    @operation("no_add", ("job", "job"))
    def dismiss(
        self, job: str | None = None, id: str | None = None, until: str | None = None
    ) -> Data:
        """Take failures off `attention`: one, those of a job or a chain, or all.

        With `until`, such as when the list was read, later ones stay. `dismissed` counts them.
        """
        history, end = self._scheduler.history, self._time(until, "until")
        found = [
            it for it in history.failures(job, id=id, limit=NAMED) if not end or it.ended <= end
        ]
        if job and not found and job not in self._scheduler.outlines():
            self.job(job)  # which says what may have been meant
        things = [
            ("order", it.name, it.order_id) if it.order_id else ("run", it.id) for it in found
        ]
        things += {("chain" if it.order_id else "job", it.name) for it in found}
        number = history.dismiss(job, id=id, until=end)
        did, none = f"Dismissed {counted(number, 'failure')}.", "There was none left to dismiss."
        return done(number, did, none, dismissed=number, _things=things)

    @operation("info")
    def load(self, job: str | None = None, hours: int = 24) -> Data:
        """`points` of a job, or of all, one for each `step` of seconds in the last hours.

        Each has start, runs, failures, not_run, and the mean `duration` and time `waited`.
        """
        since, step = self._span(hours)
        points = self._scheduler.history.load(job, since=since, step=step)
        return {"step": step, "points": [asdict(it) for it in points]}

    @operation("info")
    def outlook(self, hours: int = 168) -> Data:
        """The hours before and after now, summed up by job for each `step` of seconds.

        `past` has points as in `load`, and `coming` numbers of runs, from `coming_starts`. Each has
        up to 30 jobs, and `all_past` and `all_coming` the sums of all. See `is_estimate`.
        """
        scheduler, (since, step) = self._scheduler, self._span(hours)
        past = scheduler.history.load_by_job(since=since, step=step, limit=LANES)
        coming = scheduler.forecast(until=scheduler.now() + timedelta(hours=hours), step=step)
        busiest = sorted(coming.runs, key=lambda it: (it not in past, -sum(coming.runs[it])))
        return {
            "step": step,
            "past": {name: [asdict(it) for it in points] for name, points in past.items()},
            "all_past": [asdict(it) for it in scheduler.history.load(since=since, step=step)],
            "coming_starts": coming.starts,
            "coming": {name: coming.runs[name] for name in busiest[:LANES]},
            "all_coming": coming.total,
            "is_estimate": coming.is_estimate,
        }

    @operation("info")
    def backlog(self, job: str | None = None, limit: int = 50) -> Data:
        """What could start and has not: its `total`, since when the `oldest` waits, and `queues`.

        Each of those has name, chain, state, count, since and the `reason` of its oldest.
        """
        page(limit)
        found = self._scheduler.history.backlog(job)
        return {
            "total": sum(it.count for it in found),
            "oldest": found[0].since if found else None,
            "queues": [asdict(it) for it in found[:limit]],
        }

    @operation("info")
    def limits(self) -> Data:
        """Each of the locks, `limits` and rates: kind, name, limit, per, key, used and users."""
        return {"limits": [asdict(it) for it in self._scheduler.limits()]}

    @operation("info")
    def audit(
        self,
        entry: str | None = None,
        job: str | None = None,
        run: str | None = None,
        chain: str | None = None,
        order: str | None = None,
        who: str | None = None,
        since: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """Operators' `actions`, the newest first, and whether there are `more`.

        They may be those on one entry, job, run, chain or order of a chain, or by one person.
        """
        page(limit, offset)
        if order and not chain:
            raise BadInput("an order needs its chain too")
        named = {"entry": entry, "job": job, "run": run, "chain": None if order else chain}
        things: list[tuple[str, ...]] = [(kind, name) for kind, name in named.items() if name]
        things += [("order", chain, order)] if chain and order else []
        if len(things) + bool(who) > 1:
            raise BadInput("choose one of entry, job, run, chain and who")
        found = self._scheduler.audit.list(
            about=self._thing(*things[0]) if things else None,
            who=who or None,
            since=self._time(since, "since"),
            limit=limit + 1,
            offset=offset,
        )
        return {"actions": [asdict(it) for it in found[:limit]], "more": len(found) > limit}

    def _span(self, hours: int) -> tuple[datetime, int]:
        if not 1 <= hours <= max(STEPS):
            raise BadInput(f"hours must be 1 to {max(STEPS)}, not {hours}")
        step = next(step for most, step in STEPS.items() if hours <= most)
        now = self._scheduler.now()
        return datetime.fromtimestamp(now.timestamp() - hours * 3600 + step, now.tzinfo), step
