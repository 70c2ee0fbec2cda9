"""The commands that steer entries, and the scheduler as a whole."""

from argparse import Namespace
from collections.abc import Iterator

from chainsched.cli.output import Mistake, counted, lines_of, show, when
from chainsched.cli.records import entry_id
from chainsched.cli.targets import operations
from chainsched.operations import Data, Operations


def steer(options: Namespace) -> None:
    entry = _with_entry(options).call(options.operation, {"id": options.entry})
    show(options, entry, lambda entry: lines_of(entry["explanation"]))


def start(options: Namespace) -> int:
    def render(run: Data) -> Iterator[str]:
        which = f"Run {run['id']}" + (f", due {when(run['due'])}," if options.due else "")
        if run["status"] == "skipped":
            yield f"{which} was skipped: {run['reason']}."
        else:
            yield f"{which} is {run['status']}."

    run = _with_entry(options).run_now(options.entry, dict(options.param) or None, options.due)
    show(options, run, render)
    return 1 if run["status"] == "skipped" else 0


def backfill(options: Namespace) -> None:
    span, flags = (options.since, options.until), (options.rerun, options.dry_run)
    if options.cancel:
        if span != (None, None) or any(flags):
            options.refuse("--cancel takes no --since, --until, --rerun or --dry-run")
        show(options, _with_entry(options).cancel_backfill(options.entry), _cancelled)
        return
    if None in span:
        options.refuse("give both --since and --until, or else --cancel")

    def render(data: Data) -> Iterator[str]:
        yield from map(str, map(when, data["times"]))
        times = counted(len(data["times"]), "time")
        if not data["times"]:
            why = "" if options.rerun else "; times that have succeeded need --rerun"
            yield f"There is nothing to run in that span{why}."
        elif options.dry_run:
            yield f"{times} would be run; nothing was queued."
        else:
            yield f"Queued {times}, to run one after another."

    show(options, _with_entry(options).backfill(options.entry, *span, *flags), render)


def _cancelled(data: Data) -> Iterator[str]:
    if data["dropped"]:
        yield f"Dropped {counted(data['dropped'], 'time')}. The run whose turn it is goes on."
    else:
        yield "Nothing was dropped, as no time of a backfill waits for its turn."


def hold(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        end = when(data["paused_until"]) or '"chainsched release"'
        yield f"Paused until {end}."
        fate = "then follow their misfire rules" if data["catch_up"] else "are skipped"
        yield f"Runs under way go on. Recurring times that pass meanwhile {fate}."

    show(options, operations(options).pause_all(options.until, options.catch_up), render)


def release(options: Namespace) -> None:
    store = operations(options)
    was_paused = store.health()["is_paused"]
    said = "Resumed." if was_paused else "Nothing was changed, as there was no hold."
    show(options, {**store.resume_all(), "was_paused": was_paused}, lambda _: [said])


def _with_entry(options: Namespace) -> Operations:
    store = operations(options)
    if (id := entry_id(store, options.entry)) != options.entry:
        raise Mistake(f'a change needs the entry\'s whole id; did you mean "{id}"?')
    return store
