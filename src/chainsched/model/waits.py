"""Orders that wait for a signal, for other orders or for a file.

Whatever may have ended a wait only makes its order ready. Whoever claims that looks at how things
stand, so an order may be woken for nothing, but never goes on for nothing.
"""

from datetime import date, datetime
from math import inf
from typing import Any

from chainsched._values import checked_name, seconds
from chainsched.chains import template
from chainsched.chains.chain import Place
from chainsched.chains.wait import Wait
from chainsched.model import orders, switches, works
from chainsched.model.definitions import Definitions
from chainsched.model.ledger import Ledger
from chainsched.model.records import AWAITING, FINISHED, SUCCEEDED, OrderWork, Work
from chainsched.model.transaction import SLICE, Transaction
from chainsched.payloads import MAX_SIZE
from chainsched.tasks.errors import RunError, TaskTimeout

FILES = f"{works.OUTSIDE}file:"
MAX_SIGNALS = 1000
MAX_DATA = 100_000
"""Characters of JSON in one signal."""
MAX_PATH = 2000
SECOND_LOOK = 30.0
"""An order may succeed while its waiter is being stored, and then neither sees the other."""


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
    if line := before.get("line"):  # so that a crash between two slices of waiters loses none
        tx.review(line)
    try:
        wait = order.wait = {"since": tx.now, **before, **wanted(tx.catalog, order, node)}
        wait["until"] = node.timeout and wait["since"] + seconds(node.timeout, "timeout")
        wait["met"] = _succeeded(tx.ledger, wait)
        signal = find_signal(orders.root_of(tx, order), order, node.signal)
        missing = _missing(wait, has_signal=signal is not None)
        if not missing:
            _go_on(tx, order, place, node, signal)
        elif tx.now < (wait["until"] or inf):
            _await(tx, order, node, wait, has_signal=signal is not None)
        else:
            _time_out(tx, order, place, node, " and ".join(missing))
    except (ValueError, RunError) as error:
        text = str(error)[: orders.MAX_REASON]
        works.record_without_attempt(tx, order, "failed", text)
        _fail(tx, order, place, error, text)


def _succeeded(ledger: Ledger, wait: dict[str, Any]) -> list[list[str]]:
    """One that was seen to succeed still counts once it is no longer kept."""
    ledger.expect(orders=[(chain, key) for chain, key in wait["orders"]])
    found = ((pair, ledger.order(*pair)) for pair in wait["orders"])
    met = wait.get("met", ())
    return [pair for pair, it in found if (it.status is SUCCEEDED if it else pair in met)]


def unmet(wait: dict[str, Any]) -> list[list[str]]:
    return [pair for pair in wait["orders"] if pair not in wait["met"]]


def _missing(wait: dict[str, Any], has_signal: bool) -> list[str]:
    missing = [f'the signal "{wait["signal"]}"'] * (bool(wait["signal"]) and not has_signal)
    missing += [f'order "{key}" of chain "{chain}"' for chain, key in unmet(wait)]
    # The file is looked for last, so that it is still there when the order goes on.
    return missing or [f"the file {wait['file']}"] * (wait["file"] != wait.get("found"))


def _await(
    tx: Transaction, order: OrderWork, node: Wait, wait: dict[str, Any], has_signal: bool
) -> None:
    line, until = None, wait["until"] or inf
    if pairs := unmet(wait):
        line = works.behind_order(*pairs[0])
        tx.ledger.note("", switches.awaited(pairs[0][0]), True)
        if not tx.is_serial and line != wait.get("line"):
            until = min(until, tx.now + SECOND_LOOK)
            tx.review(line)
    wait["line"], wait["found"] = line, None
    if line is None and (has_signal or not node.signal):
        line = f"{FILES}{seconds(node.settle, 'settle')}\t{wait['file']}"
        tx.then(tx.outside.file_awaited)
    if node.signal and order.root is not None:  # so that a signal which overlaps this sees it
        tx.ledger.save(orders.root_of(tx, order))
    order.status, order.waits_for, order.ready_at = AWAITING, line, until
    tx.ledger.save(order)
    if until < inf:
        tx.then(tx.outside.look_by, until)


def _go_on(tx: Transaction, order: OrderWork, place: Place, node: Wait, signal: int | None) -> None:
    if signal is not None:
        root, store = orders.root_of(tx, order), tx.store
        signals = list(root.signals or ())
        name, id, data, _ = signals[signal]
        if node.into is not None:
            payload = {} if order.payload is None else store.load(order.payload)
            if not isinstance(payload, dict):
                raise RunError(f'wait "{node.state}" has into=, so the payload must be a dict')
            order.payload = store.dump({**payload, node.into: store.load(data)})
        if root is not order:
            order.heard = [*(order.heard or ()), signal]
        signals[signal] = [name, id, None if root is order else data, root.moves]
        root.signals = signals
        tx.ledger.save(root)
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


# Signals. The outermost order keeps them, and each of its branches may hear one.


def find_signal(root: OrderWork, order: OrderWork, name: str | None) -> int | None:
    for number, (its, _, _, heard_at) in enumerate(root.signals or ()):
        is_for_this_fork = root is not order and heard_at == root.moves
        is_unheard = heard_at is None or (is_for_this_fork and number not in (order.heard or ()))
        if its == name and is_unheard:
            return number
    return None


def signal(tx: Transaction, order: OrderWork, name: str, id: str | None, data: Any) -> bool:
    """Return whether it is new. `data` is encoded."""
    root = orders.root_of(tx, order)
    signals, who = root.signals or [], f'order "{root.key}" of chain "{root.name}"'
    if any(it[:2] == [name, id] for it in signals):
        return False
    if root.status in FINISHED:
        ended = "was cancelled" if root.status == "cancelled" else f"has {root.status}"
        raise ValueError(f'{who} {ended}, so the signal "{name}" comes too late')
    sizes = [len(it) if isinstance(it, str) else 0 for it in (data, *(it[2] for it in signals))]
    if sizes[0] > MAX_DATA:
        raise ValueError(
            f'the data of signal "{name}" takes {sizes[0]:,} characters as JSON, and the limit is '
            f"{MAX_DATA:,}; keep it elsewhere and pass its key"
        )
    if len(signals) >= MAX_SIGNALS or sum(sizes) > MAX_SIZE:
        raise ValueError(
            f"{who} has {len(signals):,} signals with {sum(sizes[1:]):,} characters of data, and "
            f"the limits are {MAX_SIGNALS:,} and {MAX_SIZE:,}"
        )
    root.signals = [*signals, [name, id, data, None]]
    tx.ledger.save(root)
    look_again(tx, root)
    return True


def forget_heard_signals(order: OrderWork) -> None:
    order.signals = [it for it in order.signals or () if it[3] is None] or None


def look_again(tx: Transaction, order: OrderWork) -> None:
    if order.status is AWAITING:
        works.make_ready(tx, order)
    elif not order.is_cancelling and orders.is_forked(tx, order):
        orders.spread(tx, order, order.spreading[0] if order.spreading else "look")


def order_succeeded(tx: Transaction, name: str) -> None:
    chain, _, key = name.partition("\t")
    waiters = tx.ledger.waiting_for(works.behind_order(chain, key), SLICE)
    if waiters and getattr(tx.ledger.order(chain, key), "status", None) is SUCCEEDED:
        for waiter in waiters:
            works.make_ready(tx, waiter)
        tx.stir()


def file_settled(tx: Transaction, line: str) -> bool:
    """Wake a slice of those that wait for the file, and say whether there are more."""
    waiters = tx.ledger.waiting_for(line, SLICE)
    for waiter in waiters:
        if isinstance(waiter, OrderWork) and waiter.wait is not None:
            waiter.wait, waiter.timed = {**waiter.wait, "found": waiter.wait["file"]}, True
        works.make_ready(tx, waiter)
    tx.stir()
    return len(waiters) == SLICE
