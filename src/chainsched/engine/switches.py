"""Holding back the whole scheduler, one job or one node, for every process on the store."""

from typing import TYPE_CHECKING

from chainsched._values import checked_name, one_of
from chainsched.chains.chain import queue_at
from chainsched.engine import limits, reasons
from chainsched.engine.turn import Turn

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


def set_all_paused(engine: "Engine", paused: bool) -> None:
    with Turn(engine) as turn:
        if paused:
            turn.tx.note("", limits.PAUSED, True)
        else:
            limits.open_gate(turn.tx, limits.PAUSED)
            turn.stir()


def set_job_stopped(engine: "Engine", name: str, stopped: bool) -> None:
    with Turn(engine) as turn:
        for label in _labels(turn, checked_name(name, "a job's name")):
            if stopped:
                turn.tx.note("", limits.job_gate(label), "by request")
            else:
                limits.resume_job(turn.tx, label)
        turn.stir()


def _labels(turn: Turn, name: str) -> set[str]:
    """A job may be known by its name or its label, from registering it or from an entry."""
    engine, catalog = turn.engine, turn.engine.catalog
    label = reasons.label_of(engine, turn.tx, name)
    if name in catalog.named or limits.job_gate(label) in turn.tx.marks:
        return {label}
    jobs = (entry.plan.job for entry in catalog.entries.values() if entry.plan and entry.plan.job)
    labels = {job.label for job in jobs if name in (job.name, job.label)}
    if not labels and not engine.is_shared:
        catalog.lookup(name)
    return labels or {label}


def stopped_jobs(engine: "Engine") -> dict[str, str]:
    names = {engine.catalog.label_of(name): name for name in engine.catalog.named}
    return {names.get(k, k): why for k, why in _marks(engine, limits.job_gate("")).items()}


def set_node(engine: "Engine", chain: str, state: str, mode: str) -> None:
    one_of(mode, "a node's mode", ("run", "stop", "skip"))
    gate = limits.node_gate(queue_at(chain, state))
    with Turn(engine) as turn:
        if gate not in turn.tx.marks:
            if not engine.is_shared:
                engine.catalog.lookup(chain)
            reasons.check_state(engine, turn.tx, chain, state)
        if mode != "stop":
            limits.open_gate(turn.tx, gate)
        turn.tx.note("", gate, None if mode == "run" else mode)
        turn.stir()


def node_modes(engine: "Engine", chain: str) -> dict[str, str]:
    return _marks(engine, limits.node_gate(queue_at(chain, None)))


def _marks(engine: "Engine", prefix: str) -> dict[str, str]:
    with engine.reading() as tx:
        return {k.removeprefix(prefix): v for k, v in tx.marks.items() if k.startswith(prefix)}
