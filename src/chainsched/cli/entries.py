"""The commands about entries: `entries`, why and backfill."""

from argparse import Namespace
from collections.abc import Iterator

from chainsched.cli.acting import Operator, confirm, params_of, picked
from chainsched.cli.output import Mistake, lines_of, rest, show, table, when
from chainsched.operations import Data


def listing(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        yield from entry_table(data["entries"], "No entries.")
        yield from rest(options, data["total"])

    show(options, Operator.of(options).entries(**picked(options, "search limit offset")), render)


def entry_table(entries: list[Data], empty: str = "") -> list[str]:
    rows = [
        (
            entry["id"],
            "paused" if entry["paused"] else when(entry["next_run"]),
            entry["recent"][0]["outcome"] if entry["recent"] else None,
            entry["description"],
            "; ".join(_notes(entry)),
        )
        for entry in entries
    ]
    return table("entry next last when note", rows, empty)


def _notes(entry: Data) -> Iterator[str]:
    if entry["stopped"]:
        yield f'job "{entry["name"]}" is stopped {entry["stopped"]}'
    if entry["original"]:
        yield f"rescheduled from: {entry['original']}"
    if entry["moved_from"]:
        yield f"moved from {when(entry['moved_from'])}"


def why(options: Namespace) -> None:
    store = Operator.of(options)
    data = store.explain(store.entry_id(options.entry), options.at)
    show(options, data, lambda data: lines_of(data["explanation"]))


def steer(options: Namespace) -> None:
    _with_entry(options).report(options.operation, id=options.entry)


def start(options: Namespace) -> int:
    params = params_of(options)
    run = _with_entry(options).report("run_now", id=options.entry, params=params, due=options.due)
    return 0 if run["changed"] else 1


def reschedule(options: Namespace) -> None:
    store = _with_entry(options)
    preview = store.preview(options.trigger, options.entry)
    if options.dry_run:
        show(options, preview, _preview)
        return
    if preview["warning"] and preview["times"]:  # with no times, it is refused
        confirm(options, f"It will run at {when(preview['times'][0])}. {preview['warning']}")
    store.report("reschedule", id=options.entry, trigger=options.trigger)


def _preview(data: Data) -> Iterator[str]:
    yield f"{data['description']} ({data['timezone']})"
    yield from filter(None, [*map(when, data["times"]), data["warning"]])


def move(options: Namespace) -> None:
    _with_entry(options).report("move_next_run", id=options.entry, to=options.to)


def backfill(options: Namespace) -> None:
    span = (options.since, options.until)
    if options.cancel:
        if span != (None, None) or options.rerun or options.dry_run:
            options.refuse("--cancel takes no --since, --until, --rerun or --dry-run")
        _with_entry(options).report("cancel_backfill", id=options.entry)
        return
    if None in span:
        options.refuse("give both --since and --until, or else --cancel")

    def render(data: Data) -> Iterator[str]:
        yield from map(str, map(when, data["times"]))
        yield data["message"]
        if not (data["times"] or options.rerun):
            yield "Times that have succeeded need --rerun."

    given = picked(options, "since until rerun dry_run")
    show(options, _with_entry(options).act("backfill", id=options.entry, **given), render)


def _with_entry(options: Namespace) -> Operator:
    store = Operator.of(options)
    if (id := store.entry_id(options.entry)) != options.entry:
        raise Mistake(f'a change needs the entry\'s whole id; did you mean "{id}"?')
    return store
