"""The commands that read a store's entries and runs: status, history, why, logs and so on."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from chainsched.cli.output import Mistake, counted, length, lines_of, show, table, when
from chainsched.cli.targets import operations
from chainsched.operations import Data, NotFound, Operations

NOT_RUN = ("skipped", "missed")


def status(options: Namespace) -> int:
    store, limit = operations(options), options.limit
    data = {
        **store.health(),
        "running": store.running(limit=limit),
        "next": store.entries(by="next_run", limit=limit),
        "chains": store.chains(limit=limit),
    }
    show(options, data, _status)
    return 0 if data["ok"] else 1


def _status(data: Data) -> Iterator[str]:
    members, running, chains = data["members"], data["running"], data["chains"]
    state = "paused" if data["is_paused"] else "running" if members else "no scheduler is running"
    until = f" until {when(data['paused_until'])}" if data["paused_until"] else ""
    sizes = (
        counted(len(members), "member"),
        counted(data["next"]["total"], "entry", "entries"),
        counted(chains["total"], "chain"),
        f"{counted(running['total'], 'run')} under way",
    )
    yield f"{state.capitalize()}{until}: {', '.join(sizes)}"
    yield from (f"Problem: {problem}" for problem in data["problems"])
    yield from (f"Stopped job: {name} ({why})" for name, why in data["stopped_jobs"].items())
    for section in (
        table(
            "member pid started heartbeat",
            [(it["host"], it["pid"], when(it["started"]), when(it["heartbeat"])) for it in members],
        ),
        table("run what started status done message", map(_live_row, running["runs"])),
        _entry_table(data["next"]["entries"]),
        table("chain orders held", map(_chain_row, chains["chains"])),
    ):
        if section:
            yield from ("", *section)


def _live_row(run: Data) -> tuple[object, ...]:
    step = run["chain"] and f"{run['chain']} {run['order_id']} at {run['state']}"
    done = None if run["completeness"] is None else f"{run['completeness']:.0%}"
    what = step or run["entry"] or run["name"]
    return run["id"], what, when(run["started"]), run["status"], done, run["message"]


def _chain_row(chain: Data) -> tuple[object, ...]:
    totals = ", ".join(f"{number:,} {status}" for status, number in chain["totals"].items())
    modes = ", ".join(f"{state} ({mode})" for state, mode in chain["modes"].items())
    return chain["name"], totals or "none", modes


def _entry_table(entries: list[Data], empty: str = "") -> list[str]:
    rows = [
        (
            entry["id"],
            "paused" if entry["paused"] else when(entry["next_run"]),
            entry["recent"][0]["outcome"] if entry["recent"] else None,
            entry["description"],
        )
        for entry in entries
    ]
    return table("entry next last when", rows, empty)


def entries(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from _entry_table(data["entries"], "No entries.")
        yield from rest(data["total"], options.offset + len(data["entries"]))

    store = operations(options)
    show(options, store.entries(options.search, "id", options.limit, options.offset), render)


def rest(total: int, seen: int) -> Iterator[str]:
    if seen < total:
        yield f"{total - seen:,} more; go on with --offset {seen}."


def history(options: Namespace) -> None:
    store = operations(options)
    entry = options.entry and entry_id(store, options.entry)
    data = store.history(
        entry, options.job, options.outcome, options.since, options.until, options.limit
    )
    show(options, data, _history)


def _history(data: Data) -> Iterator[str]:
    rows = [
        (
            run["id"],
            when(run["due"]),
            run["entry"] or run["name"],
            run["outcome"] + (f" {run['count']:,} times" if run["count"] > 1 else ""),
            run["attempt"] if run["attempt"] > 1 else None,
            length(run["seconds"]),
            run["reason"],
        )
        for run in data["runs"]
    ]
    yield from table("run due entry outcome attempt took reason", rows, "No runs.")
    if data["more"]:
        yield "There are earlier ones; raise --limit, or choose with --until."


def why(options: Namespace) -> None:
    store = operations(options)
    data = store.explain(entry_id(store, options.entry), options.at)
    show(options, data, lambda data: lines_of(data["explanation"]))


def logs(options: Namespace) -> None:
    show(options, _run(operations(options), options.run), _logs)


def _run(store: Operations, word: str) -> Data:
    with suppress(NotFound):
        return store.run(word)
    entry = entry_id(store, word, "run or entry")
    live = store.running(entry=entry)["runs"][::-1]
    for run in live or store.history(entry)["runs"]:
        if run.get("outcome") not in NOT_RUN:
            return store.run(run["id"])
    raise Mistake(f'entry "{entry}" has not run lately; "chainsched why" says what it waits for')


def one_run(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield f"Run {data['id']} of {data['entry'] or data['name']}: {data['status']}"
        yield from lines_of(data["explanation"]) if data["explanation"] else ()
        yield from _attempts(data)
        if data["no_result"]:
            yield f"No result: {data['no_result']}"
        elif data["result"] is not None:
            yield from lines_of(
                f"Result: {json.dumps(data['result'], indent=2, ensure_ascii=False)}"
            )

    show(options, operations(options).run(options.id), render)


def run_again(options: Namespace) -> None:
    show(options, operations(options).run_again(options.id), lambda run: [_standing(run)])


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


def entry_id(store: Operations, word: str, what: str = "entry") -> str:
    """A crontab's ids are whole commands, so a part will do if no other id has it."""
    found = [entry["id"] for entry in store.entries(word, limit=6)["entries"]]
    if len(found) == 1 and not store.history(word, limit=1)["runs"]:
        return str(found[0])
    try:
        store.explain(word)  # which also knows entries that have left only their history
    except NotFound:
        if found:
            raise Mistake(f'"{word}" is part of several ids, such as:', *found) from None
        raise Mistake(f'there is no {what} "{word}"; see "chainsched entries list"') from None
    return word
