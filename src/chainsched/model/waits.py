"""Orders that wait for a signal, for other orders or for a file.

Whatever may have ended a wait only makes its order ready. Whoever claims that looks at how things
stand, so an order may be woken for nothing, but never goes on for nothing.
"""

from collections.abc import Mapping
from datetime import date, datetime
from math import inf
from typing import Any

from chainsched._values import checked_name, seconds
from chainsched.chains import template
from chainsched.chains.chain import Place
from chainsched.chains.wait import Wait
from chainsched.model import orders, signals, switches, works
from chainsched.model.definitions import Definitions
from chainsched.model.ledger import Ledger
from chainsched.model.records import AWAITING, SUCCEEDED, OrderWork, Work
from chainsched.model.transaction import SLICE, Transaction
from chainsched.tasks.errors import RunError, TaskTimeout

FILES = f"{works.OUTSIDE}file:"
VERSIONS, _UPDATING = "waits\t", ""
MAX_PATH = 2000
LOOK_EVERY = 3600.0
LATE, LAST_LOOK = 1.0, 10.0
"""After a time-out that is noticed so late, a file is looked for during so many more seconds."""


def template_values(catalog: Definitions, work: Work) -> dict[str, Any]:
    return {
        **catalog.params,
        **(catalog.store.load(work.params) or {}),
        "date": date.fromisoformat(works.day_of(work, catalog.zone)),
        "due": datetime.fromtimestamp(int(work.due), work.zone or catalog.zone),
    }


def wanted(catalog: Definitions, order: OrderWork, node: Wait) -> dict[str, Any]:
    """Return what the node names for this order, or raise ValueError."""
    values = template_values(catalog, order) | {"id": order.key}
    try:
        ids = [
            [chain, checked_name(template.fill(id, values), "an order's id")]
            for chain, id in node.orders
        ]
        file = node.file and template.fill(node.file, values, is_path=True)
        if file and len(file.encode()) > MAX_PATH:
            raise ValueError(f"its file's path has more than {MAX_PATH:,} bytes: {file:.80}")
    except ValueError as error:
        raise ValueError(f'wait "{node.state}" of chain "{order.name}": {error}') from None
    return {"signal": node.signal, "orders": ids, "file": file}


def advance(tx: Transaction, order: OrderWork, place: Place) -> None:
    """Move an order on from its `Wait`, or have it wait for what is missing."""
    node, before = place.node, order.wait or {}
    assert isinstance(node, Wait)
    order.ready_at = 0.0
    try:
        wait = order.wait = {"since": tx.now, **before, **wanted(tx.catalog, order, node)}
        wait["until"] = node.timeout and _deadline(tx, wait, seconds(node.timeout, "timeout"))
        wait["met"] = _succeeded(tx.ledger, wait)
        signal = signals.find(orders.root_of(tx, order), order, node.signal)
        # The file is looked for last, so that it is still there when the order goes on.
        missing = _missing(wait, lacks_signal=bool(node.signal) and signal is None)
        lacks_only_file = not missing and wait["file"] not in (None, wait.get("found"))
        missing += [f"the file {wait['file']}"] * lacks_only_file
        if lacks_only_file and wait["until"]:
            _allow_last_look(tx.now, node, wait)
        if not missing:
            _go_on(tx, order, place, node, signal)
        elif tx.now < (wait["until"] or inf):
            _await(tx, order, node, wait, lacks_only_file)
        else:
            _time_out(tx, order, place, node, " and ".join(missing))
    except (ValueError, RunError) as error:
        text = str(error)[: orders.MAX_REASON]
        works.record_without_attempt(tx, order, "failed", text)
        _fail(tx, order, place, error, text)


def _deadline(tx: Transaction, wait: dict[str, Any], timeout: float) -> float:
    """What it waits for may have been held up by a pause, so no time-out falls within one."""
    until: float = wait["since"] + wait.get("paused", 0) + timeout
    began, ended, *_ = switches.last_pause(tx.ledger.marks)
    if began < until <= ended:
        wait["paused"] = wait.get("paused", 0) + (length := ended - max(began, wait["since"]))
        return until + length
    return until


def _allow_last_look(now: float, node: Wait, wait: dict[str, Any]) -> None:
    """The file may have come in time, while nobody was looking for it."""
    was_watched = (wait.get("line") or "").startswith(FILES) and now < wait["until"] + LATE
    if now >= wait["until"] and not was_watched:
        wait.setdefault("last_look", now + seconds(node.settle, "settle") + LAST_LOOK)
    wait["until"] = max(wait["until"], wait.get("last_look", 0))


def _succeeded(ledger: Ledger, wait: dict[str, Any]) -> list[list[str]]:
    """One that was seen to succeed still counts once it is no longer kept."""
    ledger.expect(orders=[(chain, key) for chain, key in wait["orders"]])
    found = ((pair, ledger.order(*pair)) for pair in wait["orders"])
    met = wait.get("met", ())
    return [pair for pair, it in found if (is_done(ledger, it) if it else pair in met)]


def is_done(ledger: Ledger, order: OrderWork | None) -> bool:
    """Whether it has succeeded, and no backfill is about to run it again."""
    if order is None or order.status is not SUCCEEDED:
        return False
    entry = order.entry or order.fired_by
    _, again = (entry and ledger.noted(works.BACKFILLS, entry)) or ((), ())
    return order.due not in again


def unmet(wait: dict[str, Any]) -> list[list[str]]:
    return [pair for pair in wait["orders"] if pair not in wait["met"]]


def _missing(wait: dict[str, Any], lacks_signal: bool) -> list[str]:
    others = [f'order "{key}" of chain "{chain}"' for chain, key in unmet(wait)]
    return [f'the signal "{wait["signal"]}"'] * lacks_signal + others


def _await(
    tx: Transaction, order: OrderWork, node: Wait, wait: dict[str, Any], lacks_only_file: bool
) -> None:
    ledger, line, until = tx.ledger, None, wait["until"] or inf
    if pairs := unmet(wait):
        line = works.behind_order(*pairs[0])
        ledger.note("", switches.awaited(pairs[0][0]), True)
        if pairs[1:]:  # which must be seen to have succeeded while they are kept
            until = min(until, tx.now + (tx.keep / 2 if tx.keep else LOOK_EVERY))
        if not tx.is_serial:  # it may be succeeding just now
            tx.review(line)
    elif lacks_only_file:
        line = f"{FILES}{seconds(node.settle, 'settle')}\t{wait['file']}"
        tx.then(tx.outside.file_awaited)
    if node.signal and order.root is not None:  # so that a signal which overlaps this sees it
        ledger.save(orders.root_of(tx, order))
    versions = ledger.marks.get(VERSIONS + order.queue, ())
    ledger.note("", VERSIONS + order.queue, sorted({*versions, node.version}))
    wait["found"], wait["line"] = None, line
    order.status, order.waits_for, order.ready_at = AWAITING, line, until
    ledger.save(order)
    if until < inf:
        tx.then(tx.outside.look_by, until)


def _go_on(tx: Transaction, order: OrderWork, place: Place, node: Wait, signal: int | None) -> None:
    if signal is not None:
        if node.into is not None:
            store = tx.store
            payload = {} if order.payload is None else store.load(order.payload)
            if not isinstance(payload, dict):
                raise RunError(f'wait "{node.state}" has into=, so the payload must be a dict')
            data = store.load(signals.data_of(orders.root_of(tx, order), signal))
            order.payload = store.dump({**payload, node.into: data})
        signals.hear(tx, order, signal)
    _record(tx, order, "succeeded", None)
    orders.leave(tx, order, place, place.next_state)


def _time_out(tx: Transaction, order: OrderWork, place: Place, node: Wait, missing: str) -> None:
    text = f'wait "{node.state}" timed out without {missing}'[: orders.MAX_REASON]
    _record(tx, order, "timed_out", text)
    if node.timeout_state is None:
        _fail(tx, order, place, TaskTimeout(text), text)
    else:
        orders.leave(tx, order, place, node.timeout_state)


def _record(tx: Transaction, order: OrderWork, outcome: str, reason: str | None) -> None:
    works.record_without_attempt(tx, order, outcome, reason, (order.wait or {})["since"])


def _fail(tx: Transaction, order: OrderWork, place: Place, error: Exception, text: str) -> None:
    order.wait = None
    orders.fail_at(tx, order, place, error, text)


def follow_clock(tx: Transaction, order: OrderWork, step: float) -> None:
    """A time-out counts elapsed time, also if the clock is set back."""
    if order.wait is not None and order.wait["until"]:
        order.wait = {**order.wait, "since": order.wait["since"] - step}
        works.make_ready(tx, order)
        tx.stir()


def order_succeeded(tx: Transaction, name: str) -> None:
    chain, _, key = name.partition("\t")
    if is_done(tx.ledger, tx.ledger.order(chain, key)):
        line = works.behind_order(chain, key)
        waiters = tx.ledger.waiting_for(line, SLICE)
        if _wake(tx, waiters):
            tx.later += (line,)


def loose_ends(ledger: Ledger, lines: list[str]) -> list[str]:
    """Return those of the lines whose order has succeeded."""
    pairs = {line: line.removeprefix(works.ORDER).partition("\t")[::2] for line in lines}
    ledger.expect(orders=list(pairs.values()))
    return [line for line, pair in pairs.items() if is_done(ledger, ledger.order(*pair))]


def file_settled(tx: Transaction, line: str) -> bool:
    """Wake a slice of those that wait for the file, and say whether there are more."""
    waiters = tx.ledger.waiting_for(line, SLICE)
    for waiter in waiters:
        if isinstance(waiter, OrderWork) and waiter.wait is not None:
            waiter.wait, waiter.timed = {**waiter.wait, "found": waiter.wait["file"]}, True
    return _wake(tx, waiters)


def wake_all_at(tx: Transaction, queue: str, after: int) -> int | None:
    """Wake a slice of those that wait at a node, and return where to go on."""
    waiters = tx.ledger.awaiting(queue, after, SLICE)
    return waiters[-1].id if _wake(tx, waiters) else None


def _wake(tx: Transaction, waiters: list[Work]) -> bool:
    for waiter in waiters:
        works.make_ready(tx, waiter)
    if waiters:
        tx.stir()
    return len(waiters) >= SLICE


# A mark for each node lists the versions of it that orders may be waiting by.


def outdated(catalog: Definitions, marks: Mapping[str, Any]) -> list[str]:
    """Return the queues in which orders may wait for what this process's node does not name."""
    queues = []
    for mark, versions in marks.items():
        queue = mark.removeprefix(VERSIONS)
        if queue != mark and catalog.chain(queue.split("\t")[1]):
            place = getattr(catalog.plans.get(queue), "place", None)
            queues += [queue] * (versions != [place and getattr(place.node, "version", None)])
    return queues


def begin_update(tx: Transaction, queue: str) -> None:
    tx.ledger.note("", VERSIONS + queue, [_UPDATING])


def end_update(tx: Transaction, queue: str) -> None:
    """What has begun to wait meanwhile has noted its version again."""
    versions = tx.ledger.marks.get(VERSIONS + queue, ())
    tx.ledger.note("", VERSIONS + queue, [it for it in versions if it != _UPDATING] or None)
