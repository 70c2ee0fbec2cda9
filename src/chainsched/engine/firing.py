"""Turning an entry's due times into work, or into the reason why there is none."""

from functools import partial
from typing import Any

from chainsched.engine import adding, limits, steering, timing, works
from chainsched.engine.misfire import Missed, Reckoning, reckon, wake_time
from chainsched.engine.plans import Declaration
from chainsched.engine.turn import Turn
from chainsched.engine.views import show
from chainsched.stores.records import LAUNCH, ONCE, RECURRING, EntryState, RunRecord, Work
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.simple import At

MAX_QUEUED = 1000
TRIGGER_RETRY = 60.0

Reckonings = dict[tuple[object, ...], Reckoning]


def fire_all(turn: Turn, ids: list[str]) -> None:
    """Act on the declared entries that the agenda says are due."""
    tx, declared = turn.tx, turn.engine.catalog.entries
    if turn.engine.is_shared:
        tx.expect(entries=ids)
    known: Reckonings | None = {} if len(ids) > 1 else None
    for id in ids:
        state, entry = tx.entry(id), declared.get(id)
        if entry is None:
            continue
        if state is None and entry.collected:
            state = turn.engine.reclaim(turn, entry)
        if state is not None and state.spec is None:
            fire(turn, entry, state, known)


def fire(turn: Turn, entry: Declaration, state: EntryState, known: Reckonings | None) -> None:
    """`known` holds the answers for other entries of this step, which may be the same."""
    engine, now, due, wake = turn.engine, turn.now, state.next_due, state.wake
    if wake is None or wake > now:  # another process has dealt with it
        turn.then(engine.place, state.id, wake)
        return
    if due is None:
        timing.plan_from(turn, entry, state, state.last_end or now)
        return
    trigger, rules = state.trigger, entry.rules
    if trigger is not entry.trigger or engine.catalog.holidays is not None:
        trigger = timing.timetable_of(engine, entry, state)
    key = None if known is None else (id(trigger), id(entry.zone), id(rules), wake)
    try:
        if type(trigger) is At and now - wake <= rules.misfire_after:
            reckoning: Reckoning = ([due], None, due, None)
        elif known and key in known:
            reckoning = known[key]
        elif trigger.needs_facts or trigger.is_foreign:
            if timing.needs_consulting(state, trigger):
                turn.then(engine.consult, state.id, now)
                return
            facts = timing.facts_of(engine, entry, state, running=True)
            reckoning = reckon(state.id, due, wake, now, rules, timing.counting(trigger, facts))
        else:
            facts = Facts(entry.zone) if entry.zone else engine.plain_facts
            following = trigger.next_time(due, facts)
            if (following is None or following > now) and now - wake <= rules.misfire_after:
                reckoning = ([due], None, due, following)
            else:
                next_time = partial(trigger.next_time, facts=facts)
                reckoning = reckon(state.id, due, wake, now, rules, next_time)
            if known is not None and key and not rules.jitter and wake == due:
                known[key] = reckoning
    except Exception as error:  # a calendar reads the user's container of holidays
        turn.then(engine.postpone, state.id, error)
        if state.spec is not None:
            timing.set_wake(turn, state, now + TRIGGER_RETRY)
        return
    carry_out(turn, entry, state, trigger, reckoning)


def carry_out(
    turn: Turn, entry: Declaration, state: EntryState, trigger: Timetable, reckoning: Reckoning
) -> None:
    tx = turn.tx
    to_run, missed, last, following = reckoning
    once = type(trigger) is At
    hindrance = hindrance_of(turn, state) if state.paused or tx.marks else None
    if once and state.paused:
        timing.set_wake(turn, state, None)
        return
    if missed is not None:
        _record_missed(turn, entry, missed, hindrance)
    follows = trigger.follows_runs
    if hindrance and not once:
        for due in to_run:
            skip(turn, entry, due, hindrance)
    elif to_run:
        origin = ONCE if once else RECURRING
        busy = tx.active(state.id)
        if busy or len(to_run) > 1:
            _start_overlapping(turn, entry, to_run, origin, follows, busy)
        else:
            work = adding.work_of(turn, entry, to_run[0], origin)
            work.follows = follows
            tx.save(work)

    state.last_due, state.next_due = last, following
    state.fired += len(to_run) + (missed.times if missed else 0)
    state.wake = following
    if following is not None and entry.rules.jitter:
        state.wake = wake_time(state.id, following, entry.rules)
    tx.save_entry(state)
    if following is not None and state.spec is None:
        # At once: if the commit fails, the step puts its entries back.
        turn.engine.calendar.put(state.id, state.wake)
    if follows and not tx.active(state.id):
        timing.run_ended(turn, state)
    elif once and not to_run and not tx.active(state.id):
        works.retire_if_spent(turn, state.id)


def hindrance_of(turn: Turn, state: EntryState) -> str | None:
    """Say why the entry's due times are being skipped, if they are."""
    marks = turn.tx.marks
    if state.paused:
        return "the entry is paused"
    if limits.PAUSED in marks:
        return "the scheduler is paused"
    if reason := marks.get(limits.job_gate(turn.engine.catalog.label_of(state.name))):
        return f"the job is stopped: {reason}"
    return None


def _start_overlapping(
    turn: Turn, entry: Declaration, dues: list[float], origin: str, follows: bool, busy: int
) -> None:
    """Times that are noticed together overlap no earlier run, so they run one after another."""
    refusal = make_room(turn, entry, busy, origin)
    for due in dues:
        if refusal:
            skip(turn, entry, due, refusal)
        else:
            work = adding.work_of(turn, entry, due, origin)
            work.follows = follows
            enqueue(turn, entry, work)


def make_room(turn: Turn, entry: Declaration, busy: int, origin: str) -> str | None:
    """Apply the overlap rule to the entry's `busy` runs; return why a new one may not start."""
    overlap = entry.rules.overlap
    if not busy:
        return None
    if overlap == "replace":
        for work in turn.tx.unfinished(entry=entry.id)[::-1]:
            steering.stop(turn, work, "a newer run replaced it")
    elif overlap == "skip" and origin != ONCE:
        [earlier] = turn.tx.unfinished(entry=entry.id, limit=1)
        due = show(earlier.due, entry.zone or turn.engine.catalog.zone)
        return f"it would overlap the run due at {due}, which had not ended"
    elif busy >= MAX_QUEUED and overlap != "allow":
        return f"{MAX_QUEUED:,} earlier runs were queued already"
    return None


def enqueue(turn: Turn, entry: Declaration, work: Work) -> None:
    if entry.rules.overlap != "allow" and turn.tx.active(entry.id):
        work.is_queued = True
        limits.block(turn.tx, work, limits.entry_line(entry.id))
    else:
        turn.tx.save(work)


def fire_now(turn: Turn, entry: Declaration, state: EntryState, origin: str) -> Work | RunRecord:
    """Fire outside the trigger's times: at start-up, for an event, or by hand."""
    refusal = hindrance_of(turn, state) if origin == RECURRING else None
    if refusal := refusal or make_room(turn, entry, turn.tx.active(entry.id), origin):
        return skip(turn, entry, turn.now, refusal)
    work = adding.work_of(turn, entry, turn.now, origin)
    work.follows = timing.own_trigger(entry, state).follows_runs
    work.timed = origin != LAUNCH
    enqueue(turn, entry, work)
    return work


def skip(turn: Turn, entry: Declaration, due: float, reason: str, **details: Any) -> RunRecord:
    """Record a due time that has no run. `details` replace other fields of the record."""
    engine = turn.engine
    name = engine.catalog.label_of(entry.name)
    run = RunRecord(
        engine.store.new_id(), entry.id, name, due, None, turn.now, 0, "skipped", reason
    )
    run = run._replace(**details) if details else run
    works.record_not_run(turn, run)
    return run


def _record_missed(turn: Turn, entry: Declaration, missed: Missed, hindrance: str | None) -> None:
    first, last, times, exact = missed
    noticed = show(turn.now, entry.zone or turn.engine.catalog.zone)
    what = "it was" if times == 1 else f"{'' if exact else 'at least '}{times:,} times were"
    reason = (
        f"{what} not noticed until {noticed}: the scheduler was not running, the machine slept "
        f'or the clock jumped (misfire="{entry.rules.misfire}")'
    )
    outcome = "skipped" if hindrance else "missed"
    skip(turn, entry, first, hindrance or reason, outcome=outcome, times=times, last_due=last)
