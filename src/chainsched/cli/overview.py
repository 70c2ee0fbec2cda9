"""The commands about a store as a whole: status, failures and audit."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime

from chainsched.cli.acting import Operator, picked
from chainsched.cli.entries import entry_table
from chainsched.cli.output import length, more, show, table, when
from chainsched.cli.runs import audit_table, live_table
from chainsched.operations import Data
from chainsched.support import counted


def status(options: Namespace) -> int:
    store, limit = Operator.of(options), options.limit
    data = {
        **store.health(),
        "running": store.running(limit=limit),
        "attention": store.attention(limit),
        "backlog": store.backlog(limit=limit),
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
        _attention(data["attention"]),
        _backlog(data["backlog"], data["now"]),
        table(
            "member pid started heartbeat",
            [(it["host"], it["pid"], when(it["started"]), when(it["heartbeat"])) for it in members],
        ),
        live_table(running["runs"]),
        entry_table(data["next"]["entries"]),
        table("chain orders held", map(_chain_row, chains["chains"])),
    ):
        if section:
            yield from ("", *section)


def _attention(data: Data) -> list[str]:
    rows = [
        (it["name"], f"{it['count']:,}", when(it["latest"]["ended"]), it["latest"]["reason"])
        for it in data["groups"]
    ]
    head = f'Needs someone: {counted(data["total"], "failure")}; see "chainsched failures list".'
    return [head, *table("job failures latest reason", rows)] if rows else []


def _backlog(data: Data, now: str) -> list[str]:
    if not data["oldest"]:
        return []
    age = (datetime.fromisoformat(now) - datetime.fromisoformat(data["oldest"])).total_seconds()
    rows = [
        (it["name"], it["chain"], it["state"], f"{it['count']:,}", when(it["since"]), it["reason"])
        for it in data["queues"]
    ]
    return [
        f"Waiting to start: {data['total']:,}, the oldest for {length(max(age, 0))}.",
        *table("job chain state waiting since reason", rows),
    ]


def _chain_row(chain: Data) -> tuple[object, ...]:
    totals = ", ".join(f"{number:,} {status}" for status, number in chain["totals"].items())
    modes = ", ".join(f"{state} ({mode})" for state, mode in chain["modes"].items())
    return chain["name"], totals or "none", modes


def failures(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        rows = [
            (it["id"], when(it["ended"]), it["name"], it["entry"], it["order_id"], it["reason"])
            for it in data["failures"]
        ]
        yield from table("id ended job entry order reason", rows, "No failures need anyone.")
        yield from more(options, data)

    store = Operator.of(options)
    show(options, store.failures(options.job, options.limit, options.offset), render)


def dismiss(options: Namespace) -> None:
    if sum(map(bool, (options.job, options.id, options.all))) != 1:
        options.refuse("give one of JOB, --id and --all")
    Operator.of(options).report("dismiss", **picked(options, "job id until"))


def audit(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from audit_table(data["actions"], "No actions.")
        yield from more(options, data)

    wanted = picked(options, "entry job run chain order who since limit offset")
    show(options, Operator.of(options).audit(**wanted), render)
