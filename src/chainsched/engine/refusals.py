"""When the store refuses a step: finding the cause by halving, and doing all the rest."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime import attempt
from chainsched.engine.runtime.execution import Execution
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.transactions import Transactions
from chainsched.model.transaction import SLICE, Transaction
from chainsched.stores import base
from chainsched.stores.base import Conflict, StoreError, Unwritable

ENDING_WAIT, CONFLICT_WAIT, REFUSAL_WAIT = 0.1, 1.0, 30.0

Handler = Callable[[Transaction, Sequence[Any]], None]
Handlers = list[tuple[dict[Any, Any], Handler]]
"""Each kind of thing to do, with those that wait. Only a commit takes one from its dict."""


def is_refusal(error: Exception) -> bool:
    """Whether the fault lies in what was to be stored, and not in the store."""
    return isinstance(error, Conflict | Unwritable) or not isinstance(error, StoreError)


class Refusals:
    def __init__(
        self, runs: Runs, pulse: Pulse, transactions: Transactions, timers: Timers
    ) -> None:
        self._runs, self._pulse, self._events = runs, pulse, runs.host.events
        self._transactions, self._timers = transactions, timers
        self.aside: set[object] = set()
        self.patient_until = inf
        """From when it is a problem that no whole step gets through."""

    def go_in_parts(self, error: Exception, settle: Handler, handlers: Handlers) -> None:
        self._pulse.wanted = True
        found = self._halve(settle, self._runs.finished[:SLICE], self._hold_back)
        for pending, handle in handlers:
            found |= self._halve(handle, list(pending)[:SLICE], partial(self._set_aside, pending))
        self.patient_until = min(self.patient_until, time.monotonic() + base.PATIENCE)
        if not (found or isinstance(error, Conflict)) or time.monotonic() > self.patient_until:
            raise error

    def _halve(
        self, handle: Handler, items: list[Any], give_up: Callable[[Any, Exception], None]
    ) -> bool:
        try:
            if items:
                self._transactions.step(handle, (items,))
            return False
        except Exception as error:
            if not is_refusal(error):
                raise
            if len(items) == 1:
                give_up(items[0], error)
                return True
        half = len(items) // 2
        return self._halve(handle, items[:half], give_up) | self._halve(
            handle, items[half:], give_up
        )

    def _hold_back(self, run: Execution, error: Exception) -> None:
        delay = 0.0
        if isinstance(error, Conflict):
            delay, run.puts_off = ENDING_WAIT * run.puts_off, True
        elif not run.is_refused:
            attempt.fail_alone(run, error)
        else:
            self._events.report_soon(error, f"the ending of {run.name} cannot be stored")
            delay = REFUSAL_WAIT
        self._runs.hold(run, delay)

    def _set_aside(self, pending: dict[Any, Any], key: object, error: Exception) -> None:
        def take_up() -> None:
            self.aside.discard(key)
            self._events.recovered(("refused", key))
            pending[key] = value
            self._pulse.wake()

        value, is_conflict = pending.pop(key, None), isinstance(error, Conflict)
        self.aside.add(key)
        if not is_conflict:
            self._events.trouble(("refused", key), f"the change to {key!r} cannot be stored", error)
        self._timers.after(CONFLICT_WAIT if is_conflict else REFUSAL_WAIT, take_up)
