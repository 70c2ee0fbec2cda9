"""Running work on a thread that the host lends."""

from contextvars import copy_context
from typing import TYPE_CHECKING

from chainsched.engine import attempt
from chainsched.engine.claiming import Loan

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


def lend(engine: "Engine", loan: Loan) -> int:
    """Run what the loan is for until none of it is ready, and return the number of attempts."""
    chores, attempts, run = engine.events.chores, 0, None
    while True:
        # One step stores an attempt and claims the next, so nobody takes an order in between.
        with engine.stepping:
            if run is not None:
                engine.runs.finished.append(run)
            stays = run is None or not run.was_interrupted
            engine.step(loan if stays else None)
            more = engine.wanted or loan.more
        if not stays:
            raise KeyboardInterrupt
        if engine.wanted:
            engine.wake()
        if chores.lent and chores.waiting:
            chores.run_waiting()
            more = True
        if (run := loan.execution) is not None:
            copy_context().run(attempt.attempt, run)
            attempts += 1
        elif not more or not engine.is_active:
            return attempts


def run_pending(engine: "Engine") -> int:
    if not engine.catalog.has_manual_service:
        raise RuntimeError("run_pending() is for a Scheduler(service=ManualService())")
    engine.life.activate_for_lending()
    if engine.clock.is_virtual:  # the simulation stands in for the service, so let it catch up
        engine.clock.signal().wait(0)
    return lend(engine, Loan(engine.clock.now()))
