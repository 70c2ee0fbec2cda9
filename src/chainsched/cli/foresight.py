"""The commands that look ahead and run nothing: check and plan."""

import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from logging.handlers import BufferingHandler

from chainsched import Scheduler
from chainsched.cli import targets
from chainsched.cli.output import Mistake, show, table, when, without_password
from chainsched.operations import Data, read_time, soonest
from chainsched.support import counted

_PLACED = re.compile(r"(.+?):(\d+): (.*)", re.S)


def check(options: Namespace) -> int:
    problems: list[Data] = []
    warnings: list[Data] = []
    options.strict = True
    for target in options.target:
        with _warnings() as records:
            problems += (_problem(target, str(it)) for it in _problems(target, options))
        warnings += (_problem(target, record.getMessage()) for record in records)

    def render(data: Data) -> Iterator[str]:
        yield from (f"warning: {warning['text']}" for warning in warnings)
        yield from (problem["text"] for problem in problems)
        yield counted(len(problems), "problem") if problems else "No problems."

    show(options, {"ok": not problems, "problems": problems, "warnings": warnings}, render)
    return 1 if problems else 0


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    library, handler = logging.getLogger("chainsched"), BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    library.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        library.removeHandler(handler)


def _problems(target: str, options: Namespace) -> list[object]:
    try:
        kind = targets.kind_of(target)
        if kind == "store":
            return [f'{target} is a store; "chainsched status" shows its problems']
        with targets.rehearsal(target, options):
            return []
    except Mistake as mistake:
        return list(mistake.args)


def _problem(target: str, text: str) -> Data:
    text = without_password(text)
    if placed := _PLACED.fullmatch(text):
        return {"file": placed[1], "line": int(placed[2]), "message": placed[3], "text": text}
    return {"file": without_password(target), "line": None, "message": text, "text": text}


def plan(options: Namespace) -> None:
    with targets.rehearsal(options.target, options) as (scheduler, _):
        show(options, _starts(scheduler, options), _plan)


def _starts(scheduler: Scheduler, options: Namespace) -> Data:
    now = scheduler.now()
    start = read_time(options.since, "--since", now)
    end = read_time(options.until, "--until", now) if options.until else start + timedelta(days=1)
    if end <= start:
        raise Mistake("--until must be later than --since")
    with ExitStack() as stack:
        if targets.kind_of(options.target) != "store":
            from chainsched.testing import simulate

            # For its throw-away store, and to have collectors read. Time never moves in it, so
            # nothing runs. It begins a moment early, so that `start` itself can be a due time.
            stack.enter_context(simulate(scheduler, start - timedelta(microseconds=1)))
        entries = scheduler.find_entries(options.entry, limit=None)
        starts = soonest(scheduler, entries, start, end, options.limit + 1)
    return {
        "since": start.isoformat(),
        "until": end.isoformat(),
        "starts": [
            {**it, "due": it["due"].astimezone(now.tzinfo).isoformat()}
            for it in starts[: options.limit]
        ],
        "more": len(starts) > options.limit,
        "untimed": [
            {"entry": entry.id, "description": entry.description}
            for entry in entries
            if entry.next_run is None
        ],
    }


def _plan(data: Data) -> Iterator[str]:
    rows = [(when(it["due"]), it["entry"], "paused" * it["paused"]) for it in data["starts"]]
    nothing = f"Nothing is due from {when(data['since'])} until {when(data['until'])}."
    yield from table("due entry note", rows, nothing)
    if data["more"]:
        yield "There are more; raise --limit, or choose with --entry."
    if data["untimed"]:
        yield from ("", "With no next time:")
        yield from table("entry when", [(it["entry"], it["description"]) for it in data["untimed"]])
