"""The commands about runs: history, logs and `runs`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from chainsched.cli.acting import Operator, picked
from chainsched.cli.output import Mistake, length, lines_of, more, show, table, when
from chainsched.operations import Data, NotFound

NOT_RUN = ("skipped", "missed")


def history(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        heads = "run due job entry step outcome attempt took reason"
        yield from table(heads, map(_history_row, data["runs"]), "No runs.")
        yield from more(options, data)

    store = Operator.of(options)
    entry, outcome = options.entry and store.entry_id(options.entry), ",".join(options.outcome)
    wanted = picked(options, "job since until limit offset")
    show(options, store.history(entry, outcome=outcome or None, **wanted), render)


def _history_row(run: Data) -> tuple[object, ...]:
    return (
        run["id"],
        when(run["due"]),
        run["name"],
        None if run["entry"] == run["name"] else run["entry"],
        _step(run),
        run["outcome"] + (f" {run['count']:,} times" if run["count"] > 1 else ""),
        run["attempt"] if run["attempt"] > 1 else None,
        length(run["seconds"]),
        run["reason"],
    )


def _step(run: Data) -> str | None:
    at = f" at {run['state']}" if run["state"] else ""
    return f"{run['chain']} {run['order_id']}{at}" if run["chain"] else None


def listing(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        running, waiting = data["running"], data["waiting"]
        rows = [
            (it["id"], it["entry"] or it["name"], when(it["due"]), it["reason"])
            for it in waiting["runs"]
        ]
        yield from live_table(running["runs"], "No run is under way.")
        yield from ("", *table("run what due reason", rows, "No run waits."))
        if waiting["more"] or running["total"] > options.limit:
            yield "There are more; raise --limit, or name a job."

    store, wanted = Operator.of(options), picked(options, "job limit")
    show(options, {"running": store.running(**wanted), "waiting": store.waiting(**wanted)}, render)


def live_table(runs: list[Data], empty: str = "") -> list[str]:
    return table("run what started status done message", map(_live_row, runs), empty)


def _live_row(run: Data) -> tuple[object, ...]:
    done = None if run["completeness"] is None else f"{run['completeness']:.0%}"
    what = _step(run) or run["entry"] or run["name"]
    return run["id"], what, when(run["started"]), run["status"], done, run["message"]


def logs(options: Namespace) -> None:
    show(options, _run(Operator.of(options), options.run), _logs)


def _run(store: Operator, word: str) -> Data:
    with suppress(NotFound):
        return store.run(word)
    with suppress(NotFound):  # in the history, a step has its order's number
        order = store.order(number=word)
        return {**order, "attempts": order["steps"], "live": None}
    entry = store.entry_id(word, "run or entry")
    live = store.running(entry=entry)["runs"][::-1]
    for run in live or store.history(entry)["runs"]:
        if run.get("outcome") not in NOT_RUN:
            return store.run(run["id"])
    raise Mistake(f'entry "{entry}" has not run lately; "chainsched why" says what it waits for')


def one(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield f"Run {data['id']} of {data['entry'] or data['name']}: {data['status']}"
        yield from lines_of(data["explanation"]) if data["explanation"] else ()
        yield from trail(data)
        yield from _attempts(data)
        if data["no_result"]:
            yield f"No result: {data['no_result']}"
        elif data["result"] is not None:
            yield from lines_of(
                f"Result: {json.dumps(data['result'], indent=2, ensure_ascii=False)}"
            )

    show(options, Operator.of(options).run(options.id), render)


def again(options: Namespace) -> int:
    run = Operator.of(options).report("run_again", id=options.id)
    return 1 if run["status"] == "skipped" else 0


def stop(options: Namespace) -> None:
    Operator.of(options).report("stop_run", id=options.id)


def _standing(run: Data) -> str:
    return f"Run {run['id']} is {run['status']}. {run.get('explanation') or ''}".rstrip()


def _logs(data: Data) -> list[str]:
    return [*_attempts(data)] or [_standing(data)]


def _attempts(data: Data) -> Iterator[str]:
    for run in (*data["attempts"], *filter(None, [data["live"]])):
        yield from attempt_with_log(run)


def attempt_with_log(run: Data) -> Iterator[str]:
    what = run["state"] or run["entry"] or run["name"]
    ending = (run.get("outcome") or run["status"], run.get("reason"))
    time = when(run["started"] or run.get("due"))
    yield f"== {time} {what}, attempt {run['attempt']}: {': '.join(filter(None, ending))}"
    if run["log"]:
        yield from lines_of(run["log"])


def trail(thing: Data) -> list[str]:
    return ["", *audit_table(thing["audit"]), ""] if thing["audit"] else []


def audit_table(actions: list[Data], empty: str = "") -> list[str]:
    rows = [
        (
            when(it["at"]),
            it["who"],
            it["via"],
            it["action"],
            " ".join(it["about"] or ()),
            it["outcome"],
            it["reason"],
            it["result"],
        )
        for it in actions
    ]
    return table("at who via action about outcome reason result", rows, empty)
