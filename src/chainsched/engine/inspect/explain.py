"""Why an entry did or did not run."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from math import inf

from chainsched._values import once, show, timestamp
from chainsched.engine.cluster import roster
from chainsched.engine.inspect.reasons import Reasons
from chainsched.engine.inspect.times import holidays_at, present_era
from chainsched.model import backfills, eras, firing, journal, switches, timing, works
from chainsched.model.eras import Era
from chainsched.model.records import (
    Described,
    EntryState,
    JournalRecord,
    RunFilter,
    RunRecord,
    Work,
    work_id,
)
from chainsched.triggers.base import Timetable
from chainsched.triggers.moments import zone_key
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
        return bool(self._state or self._ledger.runs(RunFilter(entry=self._id), 1))

    def now(self) -> str:
        ledger, state = self._ledger, self._state
        lines = [self._standing(state) if state else "The entry is no longer scheduled."]
        lines += map(self._of_work, ledger.unfinished(self._id, SHOWN))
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

    def at(self, asked: datetime) -> str:
        """A wall time may have come twice that day, or never."""
        own = asked.tzinfo is None or zone_key(asked.tzinfo) == zone_key(self.zone)
        first, second = (timestamp(asked.replace(fold=fold), self.zone) for fold in (0, 1))
        if first == second or asked.fold or not own:
            return self._at(timestamp(asked, self.zone))
        wall = asked.replace(tzinfo=None).isoformat(" ", "minutes")
        if first < second:
            both = f"{self._at(first)}\n{self._at(second)}"
            return f"{wall} comes twice, as the clocks go back.\n{both}"
        # Times in the gap fall due as it ends.
        jump = next(
            it for it in range(int(second) // 60 * 60, int(first) + 60, 60) if self._show(it) > wall
        )
        return f"{wall} does not exist, as the clocks go forward.\n{self._at(jump)}"

    def _at(self, moment: float) -> str:
        """People ask about "03:00", so a whole minute stands for all of its seconds."""
        ledger, until = self._ledger, moment + (60 if moment % 60 == 0 else 1)
        # In the order in which a time passes through them, so that one on its way is seen.
        left = backfills.left_of(ledger.noted(works.BACKFILLS, self._id))
        unfinished = [it for it in ledger.unfinished(self._id) if moment <= it.due < until]
        earlier = ledger.runs(RunFilter(entry=self._id, until=until), 1000)
        found = [run for run in earlier[::-1] if (run.last_due or run.due) >= moment]
        lines = [self._of_record(run) for run in found if self._includes(run, moment, until)]
        lines += map(self._of_work, unfinished)
        for due in left:
            if moment <= due < until:
                lines.append(f"The run due at {self._show(due)} waits for its turn in a backfill.")
        noticed = max((run.ended for run in found), default=moment)
        return "\n".join(lines) or self._without_record(moment, until, noticed)

    def _includes(self, run: RunRecord, moment: float, until: float) -> bool:
        """A stretch of missed times has gaps."""
        if moment <= run.due or (run.last_due or run.due) < until:
            return True
        era = self._era(moment)
        return era is not None and self._due(era, moment, run.ended) < until

    @once
    def _facts(self) -> list[JournalRecord]:
        return self._ledger.journal(journal.times_of(self._id), -inf, None)

    def _noted(self, *kinds: str) -> list[JournalRecord]:
        """The oldest first."""
        return [it for it in self._facts[::-1] if it.data["kind"] in kinds]

    def _era(self, moment: float) -> Era | None:
        """Return None if the entry did not exist then."""
        ending = next(
            (it for it in self._noted("changed", "removed", "returned") if it.at >= moment), None
        )
        if ending is None:
            return present_era(self._catalog, self._state) if self._state else None
        return None if ending.data["kind"] == "returned" else eras.before(ending, self.zone)

    def _due(self, era: Era, moment: float, noticed: float) -> float:
        """Return the first due time from that moment on, or -inf if nobody here can tell."""
        holidays = holidays_at(self._catalog, self._ledger, noticed)
        trigger = holidays.by(era.trigger, self._moves)
        is_hidden = trigger.is_foreign or trigger.follows_runs or type(era.trigger) is Described
        if is_hidden or not holidays.is_known:
            return -inf
        return trigger.next_time(moment - 0.001, era.facts) or inf

    @once
    def _moves(self) -> list[Sequence[float]]:
        return timing.moves_of(self._facts, self._state)

    def _standing(self, state: EntryState) -> str:
        marks, catalog, reasons = self._ledger.marks, self._catalog, self._reasons
        trigger = timing.own_trigger(self._entry, state)
        when = f"It is scheduled: {trigger.describe()}."
        if state.original is not None:
            when += f" That overrides: {state.original.describe()}."
        if move := timing.pending_move(state):
            when += f" Its run due at {self._show(move[0])} was moved."
        if state.paused:
            effect = "It runs once resumed." if type(trigger) is At else "Its times are skipped."
            return f"{when} The entry is paused. {effect}"
        if switches.PAUSED in marks:
            later = " Its times then follow its misfire rule." * switches.holds_entries(marks)
            return f"{when} The scheduler is paused, {reasons.of_pause()}.{later}"
        if reason := marks.get(
            switches.job_gate(roster.label_of(catalog, self._ledger, state.name))
        ):
            return f"{when} The job is stopped {reason}. Resume the job to go on."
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

    def _without_record(self, moment: float, until: float, noticed: float) -> str:
        asked, era = self._show(moment), self._era(moment)
        if era is None:
            how = "is no longer scheduled" if self._state is None else "was not scheduled then"
            return f"The entry {how}, and history has nothing due at {asked}."
        if (began := era.facts.declared) is not None and until <= began:
            return self._before_its_time(moment, began)
        if moved := self._of_move(era, moment, until):
            return moved
        for times in (it.data for it in self._noted("ran before")):
            if times["first"] < until and moment <= times["last"]:
                made = f"that run was due by {self._show(times['ran'])}"
                return f"It has no run at {asked}: under the holidays of before, {made}."
        due, words = self._due(era, moment, noticed), era.trigger.describe()
        scheduled = f"it is scheduled: {words}"
        if era.ending is not None:
            scheduled = f"until {self._show(era.ending.at)} it was scheduled: {words}"
        if due < until and (era.next_due or inf) >= until and moment >= self._horizon:
            # Each time that has fallen due has a record. It was planned by later holidays.
            due = self._due(era, moment, self._catalog.clock.now())
        if due >= until:
            is_holiday = _is_for_holidays(era, moment, until)
            is_next = due < (era.ending.at if era.ending else inf)
            following = f" The next time after that is {self._show(due)}." if is_next else ""
            why = "that is a holiday" if is_holiday else scheduled
            return f"It is not due at {asked}; {why}.{following}"
        if era.next_due is None or due < era.next_due:
            return f"History has nothing due at {asked}{self._if_forgotten(moment)}; {scheduled}."
        if era.ending is None:
            assert self._state is not None
            standing = self._standing(self._state)
            return f"It is due at {self._show(due)}, and has not started. {standing}"
        how = "descheduled" if era.ending.data["kind"] == "removed" else "given other times"
        return (
            f"It was due at {self._show(due)}, but no scheduler had acted on that when the entry "
            f"was {how}, at {self._show(era.ending.at)}."
        )

    @once
    def _horizon(self) -> float:
        keep = getattr(self._catalog.store, "keep", None) or inf
        return max(self._ledger.forgotten_before(), self._catalog.clock.now() - keep)

    def _if_forgotten(self, moment: float) -> str:
        return ", as the record would be older than what is kept" * (moment < self._horizon)

    def _before_its_time(self, moment: float, began: float) -> str:
        asked, since, ledger = self._show(moment), self._show(began), self._ledger
        first = (self._state and self._state.earlier) or (inf, inf)
        if first[1] <= moment and not any(
            it.at <= began for it in self._noted("removed", "returned")
        ):
            return f"History has nothing due at {asked}; until {since} the entry had other times."
        that_day = RunFilter(self._id, since=moment, until=min(moment + 86400, began))
        lines = map(self._of_record, ledger.runs(that_day, 1))
        return "\n".join([f"The entry did not exist at {asked}; it began at {since}.", *lines])

    def _of_move(self, era: Era, moment: float, until: float) -> str | None:
        unmoved = holidays_at(self._catalog, self._ledger, moment).by(era.trigger, None)
        for source, target in self._moves:
            moved = f"The run due at {self._show(source)} was moved to {self._show(target)}"
            if moment <= source < until:
                return f"{moved}."
            if source < moment < target and _has_time(unmoved, era, moment, until):
                return f"{moved}, so this time has no run."
        return None

    def _of_work(self, work: Work) -> str:
        return f"The run due at {self._show(work.due)} is not over: {self._reasons.of_work(work)}."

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
        began = f"The run due at {due}{attempt} began at {self._show(run.started)}"
        return f"{began} and {ending}{why}{self._lateness(run)}"

    def _lateness(self, run: RunRecord) -> str:
        if run.entry is None or run.attempt > 1 or (run.started or 0) - run.due <= firing.LATE:
            return ""
        for fact in self._ledger.journal(journal.times_of(run.entry), run.due, None):
            data = fact.data
            is_about = data["kind"] == "late" and data["first"] <= run.due <= data["last"]
            if is_about and run.work < (data["before"] or inf):
                return f" It was late because {data['why']}."
        return ""

    def _show(self, moment: float) -> str:
        return show(moment, self.zone)


def _has_time(trigger: Timetable, era: Era, moment: float, until: float) -> bool:
    return not trigger.is_foreign and (trigger.next_time(moment - 0.001, era.facts) or inf) < until


def _is_for_holidays(era: Era, moment: float, until: float) -> bool:
    """For a time that is not due: whether it would be, but for holidays."""
    return _has_time(era.trigger.without_holidays(), era, moment, until)
