"""Why work waits, in words."""

from collections.abc import Collection
from contextlib import suppress
from math import inf

from attrs import define

from chainsched._values import once, printable, show
from chainsched.chains.chain import queue_at
from chainsched.engine.catalog.catalog import Catalog, demands_of, local_demands
from chainsched.engine.cluster import roster
from chainsched.engine.dispatch import limits
from chainsched.engine.pulse import Pulse
from chainsched.model import admission, keys, signals, switches, waits
from chainsched.model.definitions import LOCAL, job_queue
from chainsched.model.queues import KEYED, LAST, Demands, position_of, subqueue_of
from chainsched.model.records import (
    AWAITING,
    BLOCKED,
    DELAYED,
    JOINING,
    READY,
    RUNNING,
    SUSPENDED,
    WINDOW_CLOSED,
    EntryState,
    OrderWork,
    Work,
)
from chainsched.stores.base import Queries
from chainsched.tasks.locks import Need

_LINES = {
    "lock": 'it waits for the lock "{}"',
    "instances": 'it waits because job "{}" is at its max_instances',
    "orders": 'it waits because chain "{}" is at its max_orders',
    "entry": 'it waits for an earlier run of entry "{}" to end',
    "work": "it waits for the order that it replaces to end",
    "suspects": "it has seen crashes, and waits to run apart from other work that has",
}
_REQUESTS: dict[str | None, str] = {
    "suspend": "; it will be suspended next",
    "cancel": "; it is being cancelled",
}
_OTHER: dict[str | None, str] = {
    None: "has not been added, or is no longer kept",
    "succeeded": "a backfill is to run again",
    "failed": "has failed: this goes on once that is retried and succeeds",
    "cancelled": "was cancelled: this goes on once that is retried and succeeds",
    "suspended": "is suspended",
}


@define(eq=False, repr=False)
class _Waiter:
    head: int
    needs: tuple[Need, ...]
    will_start: bool = False
    obstacle: Need | None = None
    before: int = LAST


class Reasons:
    """For one look at the store."""

    def __init__(self, catalog: Catalog, pulse: Pulse, ledger: Queries) -> None:
        self.catalog, self.ledger = catalog, ledger
        self._member, self._is_active = pulse.member, pulse.is_active

    def of_work(self, work: Work) -> str:
        asked = ""
        if isinstance(work, OrderWork):
            asked += f'; then it will move to "{work.move_to}"' * (work.move_to is not None)
            asked += _REQUESTS.get(work.request, "")
        return self._of_status(work) + asked

    def _of_status(self, work: Work) -> str:
        zone = work.zone or self.catalog.zone
        if work.status == RUNNING:
            if why := self.gone_members.get(work.owner):
                waits = "waits for a member to take over"
                return f"attempt {work.attempt} was cut off, and {waits}: {why}"
            where = f" in {work.owner}" if work.owner else ""
            return f"attempt {work.attempt} has run since {show(work.started or 0, zone)}{where}"
        if work.status == DELAYED:
            return self._until(work, work.ready_at, work.reason)
        if work.status == BLOCKED:
            return self._of_line(work.waits_for or "")
        if work.status == READY:
            return self._of_ready(work)
        assert isinstance(work, OrderWork)
        if work.status == AWAITING:
            return self._of_wait(work)
        if work.status == JOINING:
            count = self.ledger.open_branches(work.id)
            return f"it waits for {count} of its {work.branches} branches{self._of_branch(work)}"
        if work.status == SUSPENDED:
            return f"it is suspended: {work.reason}"
        error = f": {work.error}" if work.status == "failed" else ""
        return f"it {'was ' * (work.status == 'cancelled')}{work.status}{error}"

    def _of_branch(self, order: OrderWork) -> str:
        for status in (AWAITING, READY, DELAYED, JOINING, RUNNING):
            if first := self.ledger.first_branch(order.id, status):
                where = f'chain "{first.name}"' if first.key == order.key else f'"{first.key}"'
                return f'; at "{first.state}" of {where}, {self.of_work(first)}'
        return ""

    def label_of(self, queue: str) -> str | None:
        """Return that of the queue's job, if it has one."""
        return getattr(self.served.get(queue), "label", None)

    @once
    def gone_members(self) -> dict[str | None, str]:
        return {
            id: why for id, why in roster.gone_members(self.ledger).items() if id != self._member
        }

    @once
    def is_running(self) -> bool:
        """Whether this process or any other does the store's work."""
        return self._is_active or bool(roster.live_members(self.ledger))

    def is_orphan(self, state: EntryState) -> bool:
        """Whether there are live members, and for certain none of them declares the entry."""
        if state.spec or (self._is_active and state.id in self.catalog.entries):
            return False
        return bool(roster.live_members(self.ledger)) and not roster.is_declared(self.ledger, state)

    def parked(self) -> list[str]:
        """Describe the work that no live process knows how to run."""
        queues = {queue for queue, _, _ in self.ledger.heads() if not queue.startswith(LOCAL)}
        problems = [
            f"work is parked: {_unserved(it, self.served)}"
            for it in queues
            if it not in self.served
        ]
        # A run that no member could take has a queue of its own, which ends in its entry's id.
        apart = (it.split("\t")[3:] for it, _, _ in self.ledger.heads() if it.startswith(LOCAL))
        undeclared = {self._undeclared(ids[0]) for ids in apart if ids}
        problems += [f"work is parked: {why}" for why in undeclared if why]
        whys = filter(None, map(self.unknown_name, self.ledger.stored_names()))
        return sorted([*problems, *(f"stored entries are parked: {why}" for why in whys)])

    def _undeclared(self, id: str | None) -> str | None:
        state = self.ledger.entry(id) if id else None
        return (
            f'no live process schedules the entry "{id}"'
            if state and self.is_orphan(state)
            else None
        )

    def unknown_name(self, name: str) -> str | None:
        is_known = job_queue(name) in self.served or queue_at(name, None) in self.served
        return None if is_known else f'no live process has registered "{name}"'

    @once
    def served(self) -> dict[str, Demands]:
        catalog = self.catalog
        own = list(catalog.plans.items()) if self._is_active or not catalog.is_shared else ()
        return roster.served(self.ledger) | {queue: demands_of(plan) for queue, plan in own}

    def _demands(self, queue: str) -> Demands | None:
        return local_demands(queue)[1] if queue.startswith(LOCAL) else self.served.get(queue)

    def _of_ready(self, work: Work) -> str:
        if (demands := self._demands(work.queue)) is None:
            return f"it is parked: {_unserved(work.queue, self.served)}"
        queue, traits, _ = subqueue_of(work)
        if queue.startswith(LOCAL) and (why := self._undeclared(work.entry)):
            return f"it is parked: {why}"
        label = demands.label or (work.name if queue.startswith(LOCAL) else None)
        if gate := switches.closed_gate(self.ledger.marks, queue, traits, label):
            return self._of_line(gate)
        if closed := self._of_window(work):
            return closed
        places = limits.Places(self.ledger, self.catalog.clock.now())
        for number, keyed in enumerate(demands.needs_for(work.keys)):
            if places.room(keyed) <= 0:
                return self._of_limit(keyed, f" for {keyed.key}{self._value(work, number)}")
        if need := self._obstacle(_Waiter(position_of(work), demands.needs_with(traits)), places):
            is_limit = need.parts[0] in ("limit", "rate")
            return self._of_limit(need, "") if is_limit else self._of_line(need.resource)
        if not self.is_running:
            return "it waits for the scheduler to be started"
        if self.catalog.has_manual_service:
            return "it waits for a thread: the host lends one with run_pending()"
        return "it waits for a free worker"

    def _of_window(self, work: Work) -> str | None:
        """It is delayed only once it is claimed."""
        job, now = getattr(self.catalog.plan_for(work), "job", None), self.catalog.clock.now()
        with suppress(Exception):  # it reads the user's container of holidays
            if job and job.window and not work.forced:
                opens, _ = admission.window_span(self.catalog, work, job, now)
                if opens > now:
                    return self._until(work, opens, f"{WINDOW_CLOSED} ({job.window.describe()})")
        return None

    def _until(self, work: Work, moment: float, reason: str | None) -> str:
        until = f" until {show(moment, work.zone or self.catalog.zone)}" if moment < 2e11 else ""
        return f"it waits{until}" + (f": {reason}" if reason else "")

    def _value(self, work: Work, number: int) -> str:
        """Only a process that knows the job can find it among the arguments."""
        plan = self.catalog.plan_for(work)
        with suppress(ValueError, TypeError, IndexError):
            if plan is not None and plan.job is not None:
                return f' "{printable(keys.values_of(self.catalog, work, plan)[number]):.200}"'
        return ""

    def _of_limit(self, need: Need, scope: str) -> str:
        (kind, name), (count, _) = need.parts, self.ledger.holders(need.resource)
        what = f'it waits because the {kind} of "{name}"{scope} is reached: {count} of {need.limit}'
        if not need.per:
            return f"{what} are running"
        frees_at = self.ledger.frees_at(need.resource)
        following = (
            f", and the next may start at {show(frees_at, self.catalog.zone)}"
            if frees_at < inf
            else ""
        )
        return f"{what} have started within {need.per:g} s{following}"

    def _of_wait(self, order: OrderWork) -> str:
        wait, missing = order.wait or {}, []
        root = self.ledger.work(order.root) if order.root else order
        assert isinstance(root, OrderWork)
        if (name := wait["signal"]) and signals.find(root, order, name) is None:
            was_heard = any(it[0] == name for it in root.signals or ())
            missing.append(f'the signal "{name}"' + " with an id that it has not had" * was_heard)
            if others := sorted(signals.unheard(root, order)):
                missing[-1] += f' (it has "{others[0]}")'
        for chain, key in waits.unmet(wait):
            other = self.ledger.order(chain, key)
            if not waits.is_done(self.ledger, other):
                how = _OTHER.get(other.status if other else None, "has not ended")
                missing.append(f'order "{key}" of chain "{chain}", which {how}')
        if wait["file"]:
            missing.append(f"{'then ' * bool(missing)}the file {wait['file']}, settled")
        until = (
            wait["until"]
            and f"; it times out at {show(wait['until'], order.zone or self.catalog.zone)}"
        )
        return f"it waits for {', and '.join(missing) or 'its next look'}{until or ''}"

    def of_pause(self) -> str:
        until = switches.paused_until(self.ledger.marks)
        return f"until {show(until, self.catalog.zone)}" if until < inf else "until it is resumed"

    def _obstacle(self, waiter: _Waiter, places: limits.Places) -> Need | None:
        waiters, marks = [waiter], self.ledger.marks
        for (queue, traits, _), head in self.ledger.heads().items() if waiter.needs else ():
            demands = self._demands(queue)
            if traits & KEYED or not demands:
                continue
            if not switches.closed_gate(marks, queue, traits, demands.label):
                waiters.append(_Waiter(head, demands.needs_with(traits)))
        limits.sort_out(waiters, places.holders)
        return waiter.obstacle

    def _of_line(self, line: str) -> str:
        kind, *names = line.split("\t")
        if line == switches.PAUSED:
            ends = switches.paused_until(self.ledger.marks) < inf
            return "it waits because the scheduler is paused" + f" {self.of_pause()}" * ends
        if kind == "stopped":
            return f'it waits because job "{names[0]}" is stopped: {self.ledger.marks.get(line)}'
        if kind == "node":
            return f'it waits because node "{names[-1]}" is stopped'
        kind, _, name = line.partition(":")
        return _LINES[kind].format(name)


def _unserved(queue: str, served: Collection[str]) -> str:
    kind, name, *state = queue.split("\t")
    if state and queue_at(name, None) in served:
        return f'chain "{name}" has no state "{state[0]}" now; move its orders to one that it has'
    return f'no live process has registered the {kind} "{name}"'
