"""What docs/chains.md says of an order in a chain of plain nodes, with none of the engine's code.

The model does not choose who gets a lock or a place. It is told when a step begins and ends, and
says whether that was allowed and where the order must be afterwards.
"""

from dataclasses import dataclass, field
from math import inf

FINISHED = ("succeeded", "failed", "cancelled")


@dataclass
class Stage:
    """A node or, if it has no `next_state`, an end."""

    next_state: str | None = None
    error_state: str | None = None
    on_key_error: str | None = None
    on_error: str | None = None
    attempts: int = 1
    retry_delay: int = 0
    setbacks: int = 0
    """The attempts of its setback table; 0 if it has none."""
    setback_delay: int = 0
    delay: int = 0
    locks: dict[str, int] = field(default_factory=dict)
    """By name, how many may hold it together."""
    ok: bool | None = None
    mode: str = "run"


@dataclass
class ModelOrder:
    stages: dict[str, Stage] = field(repr=False)
    state: str
    payload: int
    not_before: float
    end_state: str | None = None
    status: str = "waiting"
    arriving: bool = True
    """The delay of its first node has not begun."""
    has_place: bool = False
    attempt: int = 1
    setbacks: int = 0
    skips: int = 0
    detour: tuple[str, int] | None = None
    at_end: bool = False
    # Asked for while its step runs
    to_suspend: bool = False
    to_cancel: bool = False
    to_move: str | None = None

    @property
    def stage(self):
        return self.stages[self.state]

    def arrive(self):
        self.arriving = False
        self.not_before += self.stage.delay

    def enter(self, state, now):
        self.state, self.status, self.arriving = state, "waiting", False
        self.attempt, self.setbacks, self.at_end = 1, 0, False
        self.not_before = now + self.stage.delay
        if self.stage.next_state is None:
            self.end(self.stage.ok)

    def leave(self, state, now):
        if self.state == self.end_state:
            self.end(None)
        else:
            self.enter(state, now)

    def end(self, ok):
        self.at_end = True
        self.finish("succeeded" if (self.detour is None if ok is None else ok) else "failed")

    def finish(self, status):
        self.status, self.has_place = status, False

    def step_ended(self, now, how, *, payload=None, state=None, delay=None):
        """`how` is "returned", "stopped", "setback", "error" or "key error"."""
        suspend, cancel, move = self.to_suspend, self.to_cancel, self.to_move
        self.to_suspend, self.to_cancel, self.to_move = False, False, None
        self.status = "waiting"
        if how == "returned":
            self.payload = self.payload if payload is None else payload
            if move is None:
                self.leave(state or self.stage.next_state, now + (delay or 0))
        elif not cancel and move is None:
            self._failed(now, how, delay)
        if cancel:
            self.cancel(now)
        elif move is not None:
            self.enter(move, now)
        if suspend:
            self.suspend(now)

    def _failed(self, now, how, delay):
        stage = self.stage
        routed = stage.on_key_error if how == "key error" else None
        if how != "setback" and self.attempt < stage.attempts:
            self.attempt += 1
            self.not_before = now + stage.retry_delay
            return
        if how == "setback" or (stage.on_error == "setback" and not routed):
            may = self.setbacks + 1 < stage.setbacks if stage.setbacks else delay is not None
            if may:
                self.attempt, self.setbacks = 1, self.setbacks + 1
                self.not_before = now + (stage.setback_delay if delay is None else delay)
                return
        if stage.on_error == "suspend" and not routed:
            self.status, self.attempt, self.setbacks = "suspended", 1, 0
        elif routed or stage.error_state:
            self.detour = self.detour or (self.state, self.payload)
            self.leave(routed or stage.error_state, now)
        else:
            self.finish("failed")

    def suspend(self, now):
        if self.status == "running":
            self.to_suspend = True
        elif self.status == "waiting":
            self.status = "suspended"

    def resume(self, now):
        self.to_suspend = False
        if self.status == "suspended":
            self.status, self.not_before = "waiting", max(self.not_before, now)

    def cancel(self, now):
        if self.status == "running":
            self.to_cancel = True
        elif self.status not in FINISHED:
            self.finish("cancelled")

    def move(self, now, state):
        if self.status == "running":
            self.to_move = state
            return
        was = self.status
        if was in FINISHED:
            self.detour = None
        self.enter(state, now)
        if was == "suspended":
            self.suspend(now)

    @property
    def can_retry(self):
        return self.status != "succeeded" and not (self.at_end and self.detour is None)

    def retry(self, now):
        if self.status in ("waiting", "suspended"):
            self.status, self.not_before = "waiting", now
        elif self.at_end:
            (state, self.payload), self.detour = self.detour, None
            self.enter(state, now)
        elif self.status != "running":
            self.enter(self.state, now)


@dataclass
class WaitStage(Stage):
    signal: str | None = None
    into: str | None = None
    orders: tuple[tuple[str, str], ...] = ()
    timeout: int | None = None
    timeout_state: str | None = None


@dataclass
class Signal:
    name: str
    id: str | None
    data: int
    is_heard: bool = False


@dataclass
class WaitingOrder(ModelOrder):
    """An order in a chain that has waits. It is told when one ends, as it is of a step."""

    signals: list[Signal] = field(default_factory=list)
    # When its wait began. The two differ if it may have had to queue for a place in the chain.
    earliest: float = inf
    latest: float = inf

    def enter(self, state, now):
        self.earliest = self.latest = inf
        super().enter(state, now)

    def move(self, now, state):
        self.signals = [signal for signal in self.signals if not signal.is_heard]
        super().move(now, state)

    def signal(self, name, id, data):
        """Return "new", "repeat" or "too late"."""
        if any((signal.name, signal.id) == (name, id) for signal in self.signals):
            return "repeat"
        if self.status in FINISHED:
            return "too late"
        self.signals.append(Signal(name, id, data))
        return "new"

    @property
    def next_signal(self):
        unheard = (signal for signal in self.signals if not signal.is_heard)
        return next((signal for signal in unheard if signal.name == self.stage.signal), None)

    @property
    def lacks_signal(self):
        return self.stage.signal is not None and self.next_signal is None

    def wait_ended(self, now):
        if signal := self.next_signal:
            signal.is_heard = True
            if self.stage.into:
                self.payload = {**self.payload, self.stage.into: signal.data}
        self.leave(self.stage.next_state, now)

    def timed_out(self, now):
        self.earliest = self.latest = inf
        if self.stage.timeout_state:
            self.leave(self.stage.timeout_state, now)
        else:
            self._failed(now, "error", None)
