"""Turning an entry's due times into work, or into the reason why there is none."""

from datetime import date, datetime, timedelta
from math import inf
from typing import Any

from attrs import evolve

from chainsched._values import show
from chainsched.model import adding, eras, journal, steering, switches, timing, works
from chainsched.model.definitions import Declaration
from chainsched.model.misfire import Missed, Reckoning, reckon, wake_time
from chainsched.model.records import (
    BACKFILL,
    FINISHED,
    LAUNCH,
    ONCE,
    RECURRING,
    SUCCEEDED,
    EntryState,
    OrderWork,
    Origin,
    RunRecord,
    Work,
)
from chainsched.model.switches import Lapse
from chainsched.model.transaction import Transaction
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.simple import At

MAX_QUEUED = 1000
TRIGGER_RETRY = 60.0
SOON = 1.0
LATE = 60.0
"""Seconds after which a time that is noticed needs a reason for that."""

Reckonings = dict[tuple[object, ...], tuple[Reckoning, Timetable, Declaration]]
"""By the ids of objects, which the values keep alive."""


def fire(tx: Transaction, entry: Declaration, state: EntryState, known: Reckonings | None) -> None:
    """`known` holds the answers for other entries of this step, which may be the same."""
    now, due, wake = tx.now, state.next_due, state.wake
    if wake is None or wake > now:  # another process has dealt with it
        if state.spec is None:
            tx.then(tx.outside.place, state.id, wake)
        return
    if due is None:
        timing.plan_from(tx, entry, state, state.last_end or now)
        return
    trigger, rules = state.trigger, entry.rules
    if trigger is not entry.trigger or tx.catalog.holidays is not None or state.moved:
        trigger = timing.timetable_of(tx.catalog, entry, state)
    try:
        if type(trigger) is At and now - wake <= rules.misfire_after:
            reckoning: Reckoning = ([due], None, due, None)
        elif due < (state.declared or due) and not (trigger.is_foreign or type(trigger) is At):
            facts = timing.facts_of(tx.catalog, entry, state, running=True)
            times = _since(tx, state, due, trigger, facts)
            reckoning = reckon(state.id, due, wake, now, rules, times, facts)
        elif trigger.needs_facts or trigger.is_foreign:
            if timing.needs_consulting(state, trigger):
                tx.then(tx.outside.consult, state.id, now)
                return
            facts = timing.facts_of(tx.catalog, entry, state, running=True)
            reckoning = reckon(state.id, due, wake, now, rules, trigger, facts)
        elif known is not None and (key := (id(trigger), id(entry.zone), id(rules), wake)) in known:
            reckoning = known[key][0]
        else:
            facts = Facts(entry.zone) if entry.zone else tx.catalog.plain_facts
            following = trigger.next_time(due, facts)
            if (following is None or following > now) and now - wake <= rules.misfire_after:
                reckoning = ([due], None, due, following)
            else:
                reckoning = reckon(state.id, due, wake, now, rules, trigger, evolve(facts))
            if known is not None and wake == due and not rules.jitter:
                known[key] = reckoning, trigger, entry
        if trigger.moves_days:
            facts = timing.facts_of(tx.catalog, entry, state)
            timing.note_meant(state, trigger, facts, *reckoning[2:])
    except Exception as error:
        postpone(tx, state, error)
        return
    carry_out(tx, entry, state, trigger, reckoning)


def postpone(tx: Transaction, state: EntryState, error: Exception) -> None:
    """Its calendar has failed, as it may where it reads a user's container of holidays."""
    tx.then(tx.outside.postpone, state.id, error)
    if state.spec is not None:
        timing.set_wake(tx, state, tx.now + TRIGGER_RETRY)


def _since(
    tx: Transaction, state: EntryState, due: float, trigger: Timetable, facts: Facts
) -> Timetable:
    """Return the times from `due` on. Each stretch has those that were in force during it."""
    holidays, earlier = tx.catalog.holidays, []
    recorded = tx.ledger.journal(journal.times_of(state.id), due, None)
    for ending in recorded[::-1]:
        if ending.data["kind"] == "changed":
            old, its, *_ = eras.before(ending, facts.zone)
            old = old if holidays is None else timing.observing(old, holidays)
            its.running = True
            moves = timing.moves_of((it for it in recorded if it.at >= ending.at), state)
            earlier.append((ending.at, timing.with_moves(old, moves), its))
    return eras.Succession(tuple(earlier), trigger) if earlier else trigger


def carry_out(
    tx: Transaction, entry: Declaration, state: EntryState, trigger: Timetable, reckoning: Reckoning
) -> None:
    to_run, missed, last, following = reckoning
    ledger, once, follows = tx.ledger, type(trigger) is At, trigger.follows_runs
    if missed or state.paused or state.lapses or ledger.marks or tx.now - to_run[0] > SOON:
        if _holds_back(tx, state, once):
            return
        to_run = _sift(tx, entry, state, to_run, missed, once)
    else:
        state.fired += len(to_run)
    if to_run:
        first, origin, busy = to_run[0], ONCE if once else RECURRING, ledger.active(state.id)
        is_old = not once and first < (state.declared or first)
        if busy or len(to_run) > 1 or entry.order or trigger.moves_days or is_old:
            _start_each(tx, entry, state, to_run, origin, busy)
        else:
            work = adding.work_of(tx.catalog, entry, tx.now, first, origin, tx.store.new_id())
            work.follows = follows
            ledger.save(work)
        if tx.now - first > LATE:
            _record_lateness(tx, entry, state, to_run)

    state.last_due, state.next_due, state.lapses = last, following, None
    state.wake = following
    if state.moved:
        timing.retire_moves(tx, state, last)
    if following is not None and entry.rules.jitter:
        state.wake = wake_time(state.id, following, entry.rules)
    ledger.save_entry(state)
    if following is not None and state.spec is None:
        tx.effects.append((tx.outside.place, (state.id, state.wake)))
    elif following is not None:
        tx.then(tx.outside.look_by, state.wake)
    if follows and not ledger.active(state.id):
        timing.run_ended(tx, state)
    elif once and not to_run and not ledger.active(state.id):
        works.retire_if_spent(tx, state.id)


def _holds_back(tx: Transaction, state: EntryState, once: bool) -> bool:
    """If a pause leaves the entry's times due for later, arrange that and return True."""
    if once and state.paused:
        timing.set_wake(tx, state, None)
    elif switches.holds_entries(tx.ledger.marks):
        timing.set_wake(tx, state, state.wake)
    else:
        return False
    return True


def _sift(
    tx: Transaction,
    entry: Declaration,
    state: EntryState,
    dues: list[float],
    missed: Missed | None,
    once: bool,
) -> list[float]:
    """Record why times that are late or hindered have no run, and return the others."""
    hindrance = hindrance_of(tx, state) if state.paused or tx.ledger.marks else None
    if missed is not None:
        _record_missed(tx, entry, state, missed, hindrance)
    state.fired += len(dues) + (missed.times if missed else 0)
    if once or not dues:
        return dues
    if not hindrance:
        return _after_pauses(tx, entry, state, dues)
    for due in dues:
        if _is_late(tx, entry, due):
            _record_missed(tx, entry, state, Missed(due, due, 1, True), hindrance)
        else:
            skip(tx, entry, due, hindrance)
    return []


def _after_pauses(
    tx: Transaction, entry: Declaration, state: EntryState, dues: list[float]
) -> list[float]:
    """Skip the times of a pause or a stop that ended before any process had noticed them."""
    lapses = [*_lapses_of(state), switches.last_pause(tx.ledger.marks)]
    if tx.now - dues[0] > SOON:
        since, until = switches.last_stop(tx.ledger, tx.catalog.label_of(state.name))
        if since is not None and until is not None:
            lapses.append(Lapse(since, until, "the job was stopped", True))
    kept = []
    for due in dues:
        if whys := [it.why for it in lapses if it.skips and it.since < due < it.until]:
            skip(tx, entry, due, whys[0])
        else:
            kept.append(due)
    return kept


def _lapses_of(state: EntryState) -> list[Lapse]:
    return [Lapse(*it) for it in state.lapses or ()]


def hindrance_of(tx: Transaction, state: EntryState) -> str | None:
    """Say why the entry's due times are being skipped, if they are."""
    marks = tx.ledger.marks
    if state.paused:
        return "the entry is paused"
    if switches.PAUSED in marks:
        return "the scheduler is paused"
    if reason := marks.get(switches.job_gate(tx.catalog.label_of(state.name))):
        return f"the job is stopped: {reason}"
    return None


def _start_each(
    tx: Transaction,
    entry: Declaration,
    state: EntryState,
    dues: list[float],
    origin: Origin,
    busy: int,
) -> None:
    """Times that are noticed together overlap no earlier run, so they run one after another."""
    refusal = make_room(tx, entry, busy, origin)
    for due in dues:
        skip(tx, entry, due, refusal) if refusal else start(tx, entry, state, due, origin)


def start(
    tx: Transaction,
    entry: Declaration,
    state: EntryState,
    due: float,
    origin: Origin,
    *,
    again: bool = False,
) -> Work | RunRecord:
    """Add the entry's work for a time. With `again`, also if an order of its id has succeeded."""
    catalog = tx.catalog
    trigger = timing.timetable_of(catalog, entry, state)
    is_old = due < (state.declared or inf)
    if is_old or origin is BACKFILL or (origin is LAUNCH and due < tx.now):  # it may be a move's
        facts = tx.ledger.journal(journal.times_of(state.id), due, None)
        trigger = timing.with_moves(
            trigger, [it for it in timing.moves_of(facts, state) if it[1] == due]
        )
    work = adding.work_of(catalog, entry, tx.now, due, origin, tx.store.new_id())
    work.follows, work.timed = trigger.follows_runs, origin is not LAUNCH
    if origin is LAUNCH or origin is BACKFILL:
        work.ready_since = tx.now
    if is_old:
        timing.note_earlier(state, due, tx.now)
    if trigger.moves_days:
        work.date = day_meant(trigger, timing.facts_of(catalog, entry, state), due).isoformat()
    id = entry.order and entry.order.get("id")
    if id and isinstance(work, OrderWork) and (refusal := _take_id(tx, work, id, again)):
        return skip(tx, entry, due, refusal)
    enqueue(tx, entry, work)
    return work


def day_meant(trigger: Timetable, facts: Facts, due: float) -> date:
    return datetime.fromtimestamp(due, facts.zone).date() - timedelta(
        trigger.days_moved(due, facts)
    )


def _take_id(tx: Transaction, order: OrderWork, template: str, again: bool) -> str | None:
    """Give the order its id, or say why it cannot have it."""
    try:
        order.key = adding.order_id(tx.catalog, template, order)
    except ValueError as error:
        return str(error)
    if (old := tx.ledger.order(order.name, order.key)) is not None:
        is_over = old.status in FINISHED or old.request == "cancel"
        again = again or (old.origin is LAUNCH and old.due != order.due)  # which was an extra run
        if not is_over or (old.status is SUCCEEDED and not again):
            how = (
                "has succeeded already" if old.status is SUCCEEDED else "exists, and has not ended"
            )
            return f'its order "{order.key}" {how}'
        adding.take_over_id(tx, order, old)
    return None


def make_room(tx: Transaction, entry: Declaration, busy: int, origin: Origin) -> str | None:
    """Apply the overlap rule to the entry's `busy` runs; return why a new one may not start."""
    overlap = entry.rules.overlap
    if not busy:
        return None
    if overlap == "replace":
        for work in _regular(tx.ledger.unfinished(entry.id))[::-1]:
            steering.stop(tx, work, "a newer run replaced it")
    elif overlap == "skip" and origin != ONCE:
        for earlier in _regular(tx.ledger.unfinished(entry.id, 2)):
            due = show(earlier.due, entry.zone or tx.catalog.zone)
            return f"it would overlap the run due at {due}, which had not ended"
    elif busy >= MAX_QUEUED and overlap != "allow":
        return f"{MAX_QUEUED:,} earlier runs were queued already"
    return None


def _regular(runs: list[Work]) -> list[Work]:
    """A backfill costs no other time its run: that waits for the backfill's to end."""
    return [work for work in runs if work.origin is not BACKFILL]


def enqueue(tx: Transaction, entry: Declaration, work: Work) -> None:
    if entry.rules.overlap != "allow" and tx.ledger.active(entry.id):
        work.is_queued = True
        works.block(tx, work, works.behind_entry(entry.id))
    else:
        tx.ledger.save(work)


def fire_now(
    tx: Transaction, entry: Declaration, state: EntryState, origin: Origin, due: float | None = None
) -> Work | RunRecord:
    """Fire outside the trigger's times: at start-up, for an event, or by hand."""
    due = tx.now if due is None else due
    refusal = hindrance_of(tx, state) if origin == RECURRING else None
    if refusal := refusal or make_room(tx, entry, tx.ledger.active(entry.id), origin):
        return skip(tx, entry, due, refusal)
    tx.ledger.save_entry(state)  # so that of two firings which overlap, one sees the other
    return start(tx, entry, state, due, origin, again=origin is LAUNCH)


def skip(tx: Transaction, entry: Declaration, due: float, reason: str, **details: Any) -> RunRecord:
    """Record a due time that has no run. `details` replace other fields of the record."""
    name = tx.catalog.label_of(entry.name)
    run = RunRecord(tx.store.new_id(), entry.id, name, due, None, tx.now, 0, "skipped", reason)
    run = run._replace(**details) if details else run
    works.record_not_run(tx, run)
    return run


def _is_late(tx: Transaction, entry: Declaration, due: float) -> bool:
    return tx.now - due > LATE + (entry.rules.jitter or 0)


def _record_lateness(
    tx: Transaction, entry: Declaration, state: EntryState, dues: list[float]
) -> None:
    dues = [it for it in dues if _is_late(tx, entry, it)]
    if not dues or tx.now - (state.wake or tx.now) <= LATE:  # a one-off that was only just resumed
        return
    first, last = dues[0], dues[-1]
    is_afterthought = type(state.trigger) is At and last < (state.declared or -inf)
    why = "its time had passed when it was scheduled" if is_afterthought else None
    record_late(
        tx,
        state.id,
        first,
        last,
        why or _why_unnoticed(tx, entry, state, first, last),
        tx.store.new_id(),
    )


def record_late(
    tx: Transaction, id: str, first: float, last: float, why: str, before: int | None
) -> None:
    """`before` bounds the ids of the runs, as one that repeats such a time is not late."""
    data = {"first": first, "last": last, "why": why, "before": before}
    journal.write(tx, journal.times_of(id), "late", **data)


def _why_unnoticed(
    tx: Transaction, entry: Declaration, state: EntryState, first: float, last: float
) -> str:
    pause, zone = switches.last_pause(tx.ledger.marks), entry.zone or tx.catalog.zone
    if pause.since < first and last < pause.until:
        return pause.why
    moves = [
        it for it in _lapses_of(state) if not it.skips and it.since <= last and first <= it.until
    ]
    for move in moves:
        if move.since <= first and last <= move.until:
            return move.why
    why = "no scheduler that has the entry was at work, the machine slept or the clock jumped"
    if last <= tx.idle_until:
        why = "no scheduler that has the entry was running"
    if pause.since < last and first < pause.until:
        why += f", or was paused, as from {show(pause.since, zone)} to {show(pause.until, zone)}"
    return why + "".join(f", or {it.why}" for it in moves[:1])


def _hindered_since(tx: Transaction, state: EntryState) -> float:
    """Return when the cause that `hindrance_of` gives began."""
    if state.paused:
        return state.paused_at or -inf
    if switches.PAUSED in tx.ledger.marks:
        return switches.paused_since(tx.ledger.marks)
    return switches.last_stop(tx.ledger, tx.catalog.label_of(state.name))[0] or -inf


def _record_missed(
    tx: Transaction, entry: Declaration, state: EntryState, missed: Missed, hindrance: str | None
) -> None:
    first, last, times, exact = missed
    zone, since = entry.zone or tx.catalog.zone, _hindered_since(tx, state) if hindrance else inf
    pause = switches.last_pause(tx.ledger.marks)
    if pause.skips and pause.since < first and last < pause.until:
        hindrance, since = pause.why, first
    if hindrance and since <= first:
        skip(tx, entry, first, hindrance, times=times, last_due=last)
        return
    what = "it was" if times == 1 else f"{'' if exact else 'at least '}{times:,} times were"
    why = _why_unnoticed(tx, entry, state, first, last)
    reason = f"{what} not noticed until {show(tx.now, zone)}: {why}"
    if hindrance:
        reason += f"; and since {show(since, zone)} {hindrance}"
    else:
        reason += f' (misfire="{entry.rules.misfire}")'
    skip(tx, entry, first, reason, outcome="missed", times=times, last_due=last)
