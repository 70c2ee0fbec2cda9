"""Why an entry did or did not run."""

from collections.abc import Hashable, Mapping

from chainsched._values import show
from chainsched.engine.cluster import roster
from chainsched.engine.inspect.reasons import Reasons
from chainsched.model import backfills, switches, timing, works
from chainsched.model.records import Described, EntryState, RunFilter, RunRecord, work_id
from chainsched.triggers.simple import At

OVERDUE = 10.0
SHOWN = 5


class Explainer:
    def __init__(self, reasons: Reasons, troubles: Mapping[Hashable, str], id: str) -> None:
        self._reasons, self._troubles, self._id = reasons, troubles, id
        self._catalog, self._ledger = catalog, ledger = reasons.catalog, reasons.ledger
        self._state = state = ledger.entry(id)
        self._entry = timing.declaration_of(catalog, state) if state else None
        self.zone = timing.zone_in_force(catalog, self._entry, state) if state else catalog.zone

    @property
    def is_known(self) -> bool:
        return self._state is not None or bool(self._ledger.runs(RunFilter(entry=self._id), 1))

    def now(self) -> str:
        ledger, state = self._ledger, self._state
        lines = [self._standing(state) if state else "The entry is no longer scheduled."]
        for work in ledger.unfinished(entry=self._id, limit=SHOWN):
            why = self._reasons.of_work(work)
            lines.append(f"The run due at {self._show(work.due)} is not over: {why}.")
        if left := backfills.left_of(ledger.noted(works.BACKFILLS, self._id)):
            lines.append(f"A backfill has {len(left):,} more to run, from {self._show(left[0])}.")
        lines += [self._of_record(run) for run in ledger.runs(RunFilter(entry=self._id), 1)]
        return "\n".join(lines)

    def of_run(self) -> str | None:
        """For an id that is a run's, and no entry's."""
        if not (number := work_id(self._id)):
            return None
        if work := self._ledger.work(number):
            why = self._reasons.of_work(work)
            return f"{why[0].upper()}{why[1:]}."
        return next(map(self._of_record, self._ledger.runs(RunFilter(work=number), 1)), None)

    def at(self, moment: float) -> str:
        """People ask about "03:00", so a whole minute stands for all of its seconds."""
        ledger, until = self._ledger, moment + (60 if moment % 60 == 0 else 1)
        earlier = ledger.runs(RunFilter(entry=self._id, until=until), 1000)
        found = [run for run in earlier[::-1] if (run.last_due or run.due) >= moment]
        lines = [self._of_record(run) for run in found]
        for work in ledger.unfinished(entry=self._id):
            if moment <= work.due < until:
                why = self._reasons.of_work(work)
                lines.append(f"The run due at {self._show(work.due)} is not over: {why}.")
        for due in backfills.left_of(ledger.noted(works.BACKFILLS, self._id)):
            if moment <= due < until:
                lines.append(f"The run due at {self._show(due)} waits for its turn in a backfill.")
        return "\n".join(lines) or self._without_record(moment, until)

    def _standing(self, state: EntryState) -> str:
        marks, catalog, reasons = self._ledger.marks, self._catalog, self._reasons
        trigger = timing.own_trigger(self._entry, state)
        when = f"It is scheduled: {trigger.describe()}."
        if state.paused:
            effect = "It runs once resumed." if type(trigger) is At else "Its times are skipped."
            return f"{when} The entry is paused. {effect}"
        if switches.PAUSED in marks:
            later = " Its times then follow its misfire rule." * switches.holds_entries(marks)
            return f"{when} The scheduler is paused, {reasons.of_pause()}.{later}"
        if reason := marks.get(
            switches.job_gate(roster.label_of(catalog, self._ledger, state.name))
        ):
            return f"{when} The job is stopped {reason}. Resume the entry to go on."
        if trouble := self._troubles.get(("trigger", self._id)):
            return f"{when} It is held up: {trouble}."
        if not reasons.is_running:
            return f"{when} The scheduler is not running."
        if reasons.is_orphan(state):
            return f"It is parked: it runs only in a started process that schedules it. {when}"
        if state.wake is None or state.next_due is None:
            waits = trigger.follows_runs or type(trigger) is Described
            return when if waits else f"{when} It has no further times."
        due = self._show(state.next_due)
        if state.spec is not None and (why := reasons.unknown_name(state.name)):
            return f"{when} It is parked: {why}. Its next time is {due}."
        if catalog.is_shared and state.wake < catalog.clock.now() - OVERDUE:
            return f"{when} It is parked since {due}: no live process knows it, or can keep up."
        jitter = f", and jitter starts it at {self._show(state.wake)}"
        return f"{when} The next run is due at {due}{jitter * (state.wake != state.next_due)}."

    def _without_record(self, moment: float, until: float) -> str:
        catalog, state, asked = self._catalog, self._state, self._show(moment)
        if state is None:
            return f"The entry is no longer scheduled, and history has nothing due at {asked}."
        if state.declared is not None and until <= state.declared:
            began = f"The entry did not exist at {asked}; it began at {self._show(state.declared)}."
            that_day = RunFilter(self._id, since=moment, until=min(moment + 86400, state.declared))
            return "\n".join([began, *map(self._of_record, self._ledger.runs(that_day, 1))])
        plain = timing.own_trigger(self._entry, state)
        trigger = timing.timetable_of(catalog, self._entry, state)
        if trigger.is_foreign or trigger.follows_runs or type(trigger) is Described:
            return f"History has nothing due at {asked}. It is scheduled: {plain.describe()}."
        facts = timing.facts_of(catalog, self._entry, state)
        due, own = (t.next_time(moment - 0.001, facts) for t in (trigger, plain))
        if due is None or due >= until:
            is_holiday = own is not None and own < until
            why = "that is a holiday" if is_holiday else f"it is scheduled: {plain.describe()}"
            following = f" The next time after that is {self._show(due)}." if due else ""
            return f"It is not due at {asked}; {why}.{following}"
        if state.next_due is None or due < state.next_due:
            return (
                f"History has nothing due at {asked}: the record is older than what is kept, "
                "or the entry had another trigger then."
            )
        return f"It is due at {self._show(due)}, and has not started. {self._standing(state)}"

    def _of_record(self, run: RunRecord) -> str:
        why = f": {run.reason}." if run.reason else "."
        due = self._show(run.due)
        if run.times > 1:
            last = self._show(run.last_due or run.due)
            return f"The {run.times:,} runs due from {due} to {last} were {run.outcome}{why}"
        if run.started is None:
            return f"The run due at {due} was {run.outcome}{why}"
        verb = {"succeeded": "succeeded", "failed": "failed", "timed_out": "timed out"}
        attempt = f" (attempt {run.attempt})" if run.attempt > 1 else ""
        ending = verb.get(run.outcome, f"was {run.outcome}")
        return f"The run due at {due}{attempt} began at {self._show(run.started)} and {ending}{why}"

    def _show(self, moment: float) -> str:
        return show(moment, self.zone)
