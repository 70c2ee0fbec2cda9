"""Operations on jobs, and on their runs past and present."""

from chainsched import Job, RunError, TaskExecutor
from chainsched.operations.base import MAX_PAGE, Base, Data, NotFound, known, operation, page
from chainsched.operations.plain import plain, run_data
from chainsched.types import Outcome, RunAction


class RunOperations(Base):
    @operation("info")
    def running(
        self, job: str | None = None, entry: str | None = None, limit: int = MAX_PAGE
    ) -> Data:
        """total, and the `runs` that go on now in any member, without their logs."""
        page(limit)
        live = self._scheduler.history.running()
        runs = [run for run in live if job in (None, run.name) and entry in (None, run.entry)]
        return {"total": len(runs), "runs": [run_data(run) for run in runs[:limit]]}

    @operation("info")
    def history(
        self,
        entry: str | None = None,
        job: str | None = None,
        outcome: Outcome | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """`runs` without their logs, the newest first, and whether there are `more`.

        `since` and `until` bound the due time.
        """
        page(limit, offset, or_else="filter by entry or by due time")
        start, end = self._time(since, "since"), self._time(until, "until")
        runs = self._scheduler.history.list(
            entry, job=job, outcome=outcome, since=start, until=end, limit=limit + 1, offset=offset
        )
        return {"runs": [run_data(run) for run in runs[:limit]], "more": len(runs) > limit}

    @operation("info")
    def run(self, id: str) -> Data:
        """A run's `status` and `result`, the attempt that is `live`, and its ended `attempts`.

        If it has succeeded and its result cannot be had, `no_result` says why. If it waits,
        `explanation` does.
        """
        history = self._scheduler.history
        # In this order, a run that moves on in between is in two answers rather than in none.
        try:
            standing = _standing(self._scheduler.executor(id))
        except KeyError:  # the step of an order has no executor
            standing = None
        live = next((run for run in history.running() if run.id == id), None)
        attempts = history.list(id=id, limit=20)
        if standing is None:
            if not (live or attempts):
                raise NotFound(f'no run with the id "{id}" is waiting, running or in the history')
            last = live or attempts[0]
            status = live.status if live else attempts[0].outcome
            standing = {"name": last.name, "entry": last.entry, "status": status}
        return {
            "id": id,
            "result": None,
            "no_result": None,
            **standing,
            "explanation": self._scheduler.explain(id) if standing["status"] == "waiting" else None,
            "live": live and run_data(live, log=True),
            "attempts": [run_data(run, log=True) for run in reversed(attempts)],
        }

    @operation("no_add")
    def run_again(self, id: str) -> Data:
        """Launch a run that has not succeeded anew. Gives the new run's `id` and `status`."""
        run = self._scheduler.executor(id).run_again()
        return {"id": run.id, "status": run.status}

    @operation("no_add")
    def pause_run(self, id: str) -> Data:
        """Hold a run at its next checkpoint."""
        return self._steer(id, "pause")

    @operation("no_add")
    def resume_run(self, id: str) -> Data:
        """Undo pause_run."""
        return self._steer(id, "resume")

    @operation("no_add")
    def stop_run(self, id: str) -> Data:
        """Ask a run to end, with no retry."""
        return self._steer(id, "stop")

    @operation("info")
    def jobs(self, search: str | None = None, limit: int = 50, offset: int = 0) -> Data:
        """total, and a page of this process's `jobs`: name, title, limits, why it is `stopped`."""
        page(limit, offset)
        jobs, stopped = self._scheduler.jobs, self._scheduler.stopped_jobs()
        names = sorted(name for name in jobs if (search or "") in name)
        return {
            "total": len(names),
            "jobs": [_job(jobs[name], stopped) for name in names[offset : offset + limit]],
        }

    @operation("info")
    def job(self, name: str) -> Data:
        """One job as in `jobs`, with what of it is `running`."""
        job = known(name, "job", self._scheduler.jobs)
        return {**_job(job, self._scheduler.stopped_jobs()), "running": self.running(name)["runs"]}

    @operation("no_add")
    def start_job(
        self,
        name: str,
        params: Data | None = None,
        at: str | None = None,
        force: bool = False,
        unique: str | None = None,
    ) -> Data:
        """Run a job once. With `force` it ignores its window, and being stopped.

        While a run of it with the same `unique` has not begun, give that run.
        """
        known(name, "job", self._scheduler.jobs)
        time = self._time(at, "at")
        run = self._scheduler.launch(name, params=params, at=time, force=force, unique=unique)
        return {"id": run.id, "status": run.status}

    @operation("no_add")
    def stop_job(self, name: str) -> Data:
        """Skip the job's recurring times, and hold its other work."""
        self._scheduler.stop_job(name)
        return {"name": name, "stopped": self._scheduler.stopped_jobs().get(name)}

    @operation("no_add")
    def resume_job(self, name: str) -> Data:
        """Undo stop_job, or a stop after an error."""
        self._scheduler.resume_job(name)
        return {"name": name, "stopped": None}

    def _steer(self, id: str, action: RunAction) -> Data:
        self._scheduler.steer_run(id, action)
        return {"id": id, "asked_to": action}


def _job(job: Job, stopped: dict[str, str]) -> Data:
    return {
        "name": job.name,
        "title": job.title,
        "limits": [limit.describe() for limit in job.limits],
        "stopped": stopped.get(job.name),
    }


def _standing(run: TaskExecutor) -> Data:
    data: Data = {"name": run.name, "entry": run.entry, "status": run.status}
    if data["status"] == "succeeded":
        try:
            data["result"] = plain(run.result(), is_typed=True)
        except RunError as error:
            data["no_result"] = str(error)
    return data
