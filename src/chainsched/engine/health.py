"""Whether the scheduler is doing its work, and what is running where."""

from datetime import datetime
from typing import TYPE_CHECKING, cast

from attrs import field, frozen

from chainsched._values import one_of
from chainsched.engine import limits, reasons, steering
from chainsched.engine.members import TROUBLES, live_notes, shared
from chainsched.engine.turn import Turn
from chainsched.engine.views import moment, work_id
from chainsched.stores.base import UNREADABLE, Ledger, SharedStore, StoreError
from chainsched.stores.records import RUNNING, OrderWork, Work

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


@frozen(kw_only=True)
class Member:
    """A started scheduler that shares the store."""

    id: str
    host: str
    pid: int
    started: datetime
    heartbeat: datetime
    is_this: bool


@frozen(kw_only=True)
class Health:
    """True if the scheduler is started and nothing is wrong."""

    is_started: bool
    is_paused: bool
    problems: tuple[str, ...]
    running: int
    """Runs in this process."""
    members: tuple[Member, ...]

    @property
    def ok(self) -> bool:
        return self.is_started and not self.problems

    @property
    def is_working(self) -> bool:
        """Like `ok`, for a process that only watches: some member works, and nothing is wrong."""
        return bool(self.is_started or self.members) and not self.problems

    def __bool__(self) -> bool:
        return self.ok


@frozen(kw_only=True)
class LiveRun:
    """A run in any member. Another member's progress and log are a few seconds old."""

    id: str
    name: str
    entry: str | None
    chain: str | None
    order_id: str | None
    state: str | None
    member: str | None
    started: datetime | None
    attempt: int
    status: str
    completeness: float | None
    message: str | None
    log: str = field(repr=False)


def health(engine: "Engine") -> Health:
    troubles, zone = engine.events.troubles, engine.catalog.zone
    problems, members, is_paused = [], [], False
    is_active = engine.is_active
    try:
        with engine.reading() as tx:
            is_paused = limits.PAUSED in tx.marks
            parked = reasons.parked(engine, tx, is_active)
            for member, theirs in live_notes(engine, tx, TROUBLES).items():
                problems += [f"in {member}, {it}" for it in theirs if member != engine.member]
            gone = reasons.gone_members(engine, tx)
            problems += [f"{why}, and no member has taken over" for why in gone.values()]
            members = (
                [it for it in shared(tx).members() if it.id not in gone] if engine.is_shared else []
            )
            parked += tx.notes(UNREADABLE).values()
        problems += parked
        if engine.is_shared:
            problems += cast(SharedStore, engine.store).problems()
        if is_active:
            _report_once(engine, parked)
    except StoreError as error:
        problems.append(str(error))
    return Health(
        is_started=engine.life.is_started,
        is_paused=is_paused,
        problems=tuple(dict.fromkeys([*list(troubles.values()), *problems])),
        running=len(engine.runs.running),
        members=tuple(
            Member(
                id=member.id,
                host=member.host,
                pid=member.pid,
                started=datetime.fromtimestamp(member.started, zone),
                heartbeat=datetime.fromtimestamp(member.heartbeat, zone),
                is_this=member.id == engine.member,
            )
            for member in members
        ),
    )


def _report_once(engine: "Engine", parked: list[str]) -> None:
    known, engine.events.parked = engine.events.parked, frozenset(parked)
    for problem in parked:
        if problem not in known:
            engine.events.report_soon(LookupError(problem), "work cannot go on")


def live_runs(engine: "Engine") -> list[LiveRun]:
    with engine.reading() as tx:
        return [_live(engine, work) for work in _running(engine, tx)]


def _running(engine: "Engine", tx: Ledger) -> list[Work]:
    if engine.is_shared:
        gone = reasons.gone_members(engine, tx)
        return [it for it in shared(tx).tied_up() if it.status == RUNNING and it.owner not in gone]
    return [run.work for run in engine.runs.running]


def _live(engine: "Engine", work: Work) -> LiveRun:
    run = engine.runs.handles.get(work.id)
    own = run and (run.status, run.completeness, run.message, run.log())
    status, completeness, message, log = own or work.progress or ("running", None, None, "")
    step = (work.name, work.key, work.state) if isinstance(work, OrderWork) else None
    chain, order_id, state = step or (None, None, None)
    return LiveRun(
        id=str(work.id),
        name=run.name if run else work.name,
        entry=work.entry,
        chain=chain,
        order_id=order_id,
        state=state,
        member=work.owner,
        started=moment(work.started, engine.catalog.zone),
        attempt=work.attempt,
        status=status,
        completeness=completeness,
        message=message,
        log=log,
    )


def steer_run(engine: "Engine", id: str, action: str) -> None:
    one_of(action, "action", ("pause", "resume", "stop"))
    number = work_id(id)
    if number is not None and (run := engine.runs.handles.get(number)):
        getattr(run, action)()
        return
    with Turn(engine) as turn:
        work = None if number is None else turn.tx.work(number)
        if work is None or work.status != RUNNING:
            raise KeyError(f'no run with the id "{id}" is running')
        if action != "stop":
            work.paused = action == "pause"
        elif work.request != "cancel":
            work.request = steering.STOP + steering.BY_REQUEST
        turn.tx.save(work)
