"""Operations on jobs, and on their runs past and present."""

from contextlib import suppress
from typing import Any, cast

from attrs import asdict

import chainsched
from chainsched import RunError
from chainsched.operations.base import (
    MAX_PAGE,
    BadInput,
    Base,
    Data,
    NotFound,
    done,
    known,
    matching,
    operation,
    page,
)
from chainsched.operations.plain import plain, run_data
from chainsched.types import Outcome, RunAction

RUN, JOB = ("run", "id"), ("job", "name")
_STANDINGS = {
    "succeeded": "it had already succeeded",
    "failed": "it had already failed",
    "timed_out": "it had already timed out",
    "stopped": "it was already stopped",
    "skipped": "it was skipped",
    "missed": "it was missed",
    "interrupted": "it was interrupted",
}


class RunOperations(Base):
    @operation("info")
    def running(
        self, job: str | None = None, entry: str | None = None, limit: int = MAX_PAGE
    ) -> Data:
        """total, and the `runs` that go on now in any member, without their logs."""
        page(limit)
        runs = [run for run in self._scheduler.history.running(job) if entry in (None, run.entry)]
        return {"total": len(runs), "runs": [run_data(run) for run in runs[:limit]]}

    @operation("info")
    def waiting(self, job: str | None = None, entry: str | None = None, limit: int = 50) -> Data:
        """The `runs` that wait for an attempt, each with its `reason`, and if there are `more`."""
        page(limit)
        runs = self._scheduler.history.waiting(entry, job=job, limit=limit + 1)
        return {"runs": [asdict(run) for run in runs[:limit]], "more": len(runs) > limit}

    @operation("info")
    def history(
        self,
        entry: str | None = None,
        job: str | None = None,
        outcome: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> Data:
        """`runs` and orders' steps, without logs, the newest first, and whether there are `more`.

        `outcome` may be several, with commas. The times bound a run's due time or a step's end.
        """
        page(limit, offset)
        runs = self._scheduler.history.list(
            entry,
            job=job,
            outcome=cast(list[Outcome], outcome.replace(",", " ").split()) if outcome else None,
            since=self._time(since, "since"),
            until=self._time(until, "until"),
            limit=limit + 1,
            offset=offset,
            steps=True,
        )
        return {"runs": [run_data(run) for run in runs[:limit]], "more": len(runs) > limit}

    @operation("info")
    def run(self, id: str) -> Data:
        """A run's `status` and `result`, the attempt that is `live`, and its ended `attempts`.

        If it has succeeded and its result cannot be had, `no_result` says why. If it waits,
        `explanation` does, and `next_attempt` may say until when.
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
            with suppress(KeyError):
                steps = self._scheduler.orders.find(id).steps(last=MAX_PAGE)
                attempts = attempts or [step for step in steps[::-1] if step.id == id][:20]
            if not (live or attempts):
                raise NotFound(f'no run with the id "{id}" is waiting, running or in the history')
            last = live or attempts[0]
            status = live.status if live else attempts[0].outcome
            standing = {"name": last.name, "entry": last.entry, "status": status}
        waits = history.waiting(id=id) if standing["status"] == "waiting" else []
        return {
            "id": id,
            "result": None,
            "no_result": None,
            **standing,
            "status": live.status if live else standing["status"],
            "explanation": self._scheduler.explain(id) if standing["status"] == "waiting" else None,
            "next_attempt": waits[0].starts_at if waits else None,
            "order_number": self._order_number(id, [live, *attempts]),
            "needs_attention": bool(history.failures(id=id)),
            "ran_again_as": history.rerun_of(id),
            "live": live and run_data(live, log=True),
            "attempts": [run_data(run, log=True) for run in reversed(attempts)],
            "audit": self._trail("run", id),
        }

    @operation("no_add", RUN)
    def run_again(self, id: str) -> Data:
        """Run anew what has not succeeded, once. Gives the new run's `id` and `status`."""
        scheduler = self._scheduler
        earlier = scheduler.history.rerun_of(id)
        run = scheduler.executor(id).run_again()
        if earlier or run.status == "skipped":
            or_else = f"It was already run again, as run {run.id}."
            or_else = or_else if earlier else f"It was not run again. {scheduler.explain(run.id)}"
            return done(False, "", or_else, id=run.id, status=run.status)
        return started(scheduler, run)

    @operation("no_add", RUN)
    def pause_run(self, id: str) -> Data:
        """Hold a run at its next checkpoint. Its `status` is "pausing" until then."""
        did = "Asked it to pause. It goes on until its next checkpoint, if it has one."
        return self._steer(id, "pause", ("running",), did)

    @operation("no_add", RUN)
    def resume_run(self, id: str) -> Data:
        """Undo pause_run."""
        return self._steer(id, "resume", ("pausing", "paused"), "Resumed the run.")

    @operation("no_add", RUN)
    def stop_run(self, id: str) -> Data:
        """Ask a run to end, with no retry. One that waits ends at once."""
        fitting = ("waiting", "running", "pausing", "paused")
        return self._steer(id, "stop", fitting, "Asked it to stop. It runs until it heeds that.")

    @operation("info")
    def jobs(self, search: str | None = None, limit: int = 50, offset: int = 0) -> Data:
        """total, and a page of all members' `jobs`: name, title, limits, why it is `stopped`."""
        page(limit, offset)
        jobs, stopped = self._jobs(), self._scheduler.stopped_jobs()
        names = matching(jobs, search, lambda job: job and job.title)
        return {
            "total": len(names),
            "jobs": [_job(name, jobs[name], stopped) for name in names[offset : offset + limit]],
        }

    @operation("info")
    def job(self, name: str) -> Data:
        """One job as in `jobs`, with what of it is `running`, and its `audit`.

        `label` is what history and limits call it.
        `is_chain` says that the name is only a chain's, as that of what an entry runs may be.
        """
        scheduler, jobs = self._scheduler, self._jobs()
        labels = scheduler.job_names()
        name = self._own_name(name)
        is_chain = name not in jobs and name in scheduler.outlines()
        if name not in jobs and not (
            is_chain
            or scheduler.history.list(job=name, limit=1, steps=True)
            or scheduler.history.waiting(job=name, limit=1)
            or any(it.name == name for it in scheduler.find_entries(name))
        ):
            known(name, "job", jobs)
        return {
            **_job(name, jobs.get(name), scheduler.stopped_jobs()),
            "label": labels.get(name, name),
            "is_chain": is_chain,
            "running": self.running(name)["runs"],
            "audit": self._trail("job", name),
        }

    def _own_name(self, name: str) -> str:
        labels = self._scheduler.job_names()
        return next((own for own, label in labels.items() if label == name), name)

    @operation("no_add", JOB)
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
        params = self._params(params)  # a follow-up may take them to a chain
        run = self._scheduler.launch(name, params=params, at=time, force=force, unique=unique)
        return started(self._scheduler, run)

    @operation("no_add", JOB)
    def stop_job(self, name: str) -> Data:
        """Skip the job's recurring times, and hold its other work."""
        job = self.job(name)  # a shared store would take any name, and stop nothing
        if job["is_chain"]:
            raise BadInput(f'"{name}" is a chain; to hold its orders, stop a node or suspend them')
        name = job["name"]
        changed = self._scheduler.stop_job(name)
        why = self._scheduler.stopped_jobs().get(name)
        did = "Stopped the job. Its runs that are under way go on."
        return done(changed, did, f"It was already stopped {why}.", name=name, stopped=why)

    @operation("no_add", JOB)
    def resume_job(self, name: str) -> Data:
        """Undo stop_job, or a stop after an error."""
        name = self._own_name(name)
        changed = self._scheduler.resume_job(name)
        return done(changed, "Resumed the job.", "It was not stopped.", name=name, stopped=None)

    def _jobs(self) -> dict[str, "chainsched.Job | None"]:
        """Also other members', and those that are just steps or tasks."""
        scheduler = self._scheduler
        others = {*scheduler.job_names(), *scheduler.stopped_jobs()}
        return dict.fromkeys(others) | scheduler.jobs

    def _steer(self, id: str, action: RunAction, fitting: tuple[str, ...], did: str) -> Data:
        before = self.run(id)
        if changed := before["status"] in fitting:
            try:
                self._scheduler.steer_run(id, action)
            except KeyError:  # it has just ended
                changed = False
        try:
            status = self.run(id)["status"]
        except NotFound:  # a step, of which only its order knows now
            status = "over"
        did = "Stopped the run." if status == "stopped" else did
        or_else = f"Nothing was changed, as {_STANDINGS.get(status, f'it is {status}')}."
        return done(changed, did, or_else, id=id, asked_to=action, status=status)

    def _order_number(self, id: str, runs: list[Any]) -> str | None:
        for run in filter(None, runs):
            return cast(str | None, run.order_number)
        with suppress(KeyError):
            return self._scheduler.orders.find(id).number
        return None


def started(scheduler: "chainsched.Scheduler", run: "chainsched.TaskExecutor") -> Data:
    """Return the result of an action that has added a run, which may have to wait."""
    status, did = run.status, f"Queued run {run.id}."
    if status == "waiting":
        why = scheduler.explain(run.id)
        did += f" {why}" * (why.startswith("It ") and "free worker" not in why)
    elif status == "running":
        did = f"Started run {run.id}."
    return done(True, did, id=run.id, status=status, _things=[("run", run.id)])


def _job(name: str, job: "chainsched.Job | None", stopped: dict[str, str]) -> Data:
    return {
        "name": name,
        "title": job and job.title,
        "limits": [limit.describe() for limit in job.limits] if job else [],
        "stopped": stopped.get(name),
        "is_registered": job is not None,
    }


def _standing(run: "chainsched.TaskExecutor") -> Data:
    data: Data = {"name": run.name, "entry": run.entry, "status": run.status}
    if data["status"] == "succeeded":
        try:
            data["result"] = plain(run.result(), is_typed=True)
        except RunError as error:
            data["no_result"] = str(error)
    return data
