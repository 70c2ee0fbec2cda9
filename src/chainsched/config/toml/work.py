"""Jobs, chains, entries and orders."""

import builtins
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from chainsched import (
    At,
    End,
    FileOrderSource,
    FileSink,
    Fork,
    Job,
    Limit,
    Lock,
    Node,
    ProcessTask,
    Rate,
    Retry,
    Start,
    Wait,
)
from chainsched.config import tasks
from chainsched.config.toml import notices, standard, times
from chainsched.config.toml.table import Names, Table, duration
from chainsched.config.triggers import AfterLoading
from chainsched.config.values import anything, flag, integer, name, several, text, zone

_ORDER = {"title": text, "priority": integer, "state": name, "end_state": name}
_WAY = {
    "next_state": name,
    "error_state": name,
    "on_error": text,
    "delay": duration,
    "suspend": flag,
}
_AWAITED = ("signal", "orders", "file")


def job(table: Table, own_name: str, calendars: Names, services: Names) -> None:
    rules = table.pick(
        {
            "title": text,
            "timeout": duration,
            "max_instances": integer,
            "priority": integer,
            "stop_on_error": flag,
            "on_interrupt": text,
            "service": services,
        }
    )
    locks = [table.make(Lock, lock) for lock in table.get("locks", several(name)) or []]
    shared = table.table("shared_locks").every(_holders)
    locks += [table.make(Lock.shared, lock, limit=n or None) for lock, n in shared.items()]
    exits = table.table("on_exit")
    params = table.table("params").every()
    condition = table.make(tasks.python_task, table.get("condition", text), table.folder)
    notices.rule(table, own_name)
    table.blueprint.job(
        table,
        own_name,
        _task(table, params),
        params=params,
        window=times.window(table, calendars),
        retry=_retry(table, "retry"),
        locks=[lock for lock in locks if lock],
        limits=[limit for limit in map(_limit, table.tables("limits")) if limit],
        condition=condition.task if isinstance(condition, Job) else condition,
        on_exit=_by_exit(exits, lambda key: list(filter(None, map(_start, exits.tables(key))))),
        **rules,
    )


def _limit(table: Table) -> Limit | Rate | None:
    count, options = table.need("count", integer), table.pick({"key": name, "name": name})
    if table.has("per"):
        return table.make(Rate, count, table.get("per", duration), **options)
    return table.make(Limit, count, **options)


def _holders(value: object) -> int:
    if value is not True and integer(value) < 1:
        raise ValueError("write how many may hold it, or true for any number")
    return 0 if value is True else integer(value)


def _task(table: Table, params: dict[str, Any]) -> Any:
    kind = table.one_of("command", "shell", "python", *standard.KINDS)
    if kind in standard.KINDS:
        return standard.task(table, kind)
    if kind == "python":
        reference = table.get("python", text)
        task = table.make(tasks.python_task, reference, table.folder)
        args, kwargs = table.get("args", several(anything)) or [], table.table("kwargs").every()
        if args or kwargs:
            return table.make(tasks.with_arguments, task, reference, *args, **kwargs)
        return task
    options = table.pick(
        {
            **dict.fromkeys(("input", "stdin", "stdout", "stderr", "log_file"), text),
            "user": anything,
            "fail_on_stderr": flag,
        }
    )
    options["cwd"] = table.get("cwd", table.path, table.folder)
    options["env"] = table.table("env").every(_word)
    if kind == "shell":
        return table.make(ProcessTask, table.get("shell", text), shell=True, **options)
    params = table.blueprint.params | params
    return table.make(tasks.Command, table.get("command", _command), params=params, **options)


def _word(value: object) -> str:
    return str(value) if type(value) in (int, float) else text(value)


def _command(value: object) -> list[str]:
    return tasks.words(value) if isinstance(value, str) else several(_word)(value)


def _retry(parent: Table, key: str) -> Retry | None:
    if not parent.has(key):
        return None
    table = parent.table(key)
    on = table.get("on", lambda names: tuple(several(lambda it: _exception(table, it))(names)))
    if table.one_of("attempts", "tiers") == "tiers":
        return table.make(Retry.tiers, table.get("tiers", _tiers), on=on)
    options = table.pick(
        {**dict.fromkeys(("delay", "max_delay", "jitter"), duration), "backoff": _factor}
    )
    return table.make(Retry, table.get("attempts", integer), on=on, **options)


def _factor(value: Any) -> float:
    if type(value) not in (int, float):
        raise ValueError("write a number, such as 2")
    return float(value)


def _tiers(rows: object) -> dict[int, Any]:
    if not isinstance(rows, dict):
        raise ValueError('write a table, such as { 2 = "10s", 20 = "stop" }')
    return {integer(n): delay if delay == "stop" else duration(delay) for n, delay in rows.items()}


def _exception(table: Table, reference: object) -> Any:
    """A built-in exception class by its name, or any other as module:Class."""
    if ":" in text(reference):
        return tasks.python_task(text(reference), table.folder)
    return getattr(builtins, text(reference), reference)


def _by_exit(table: Table, read: Callable[[str], Any]) -> dict[Any, Any]:
    """Read a table whose keys are ways for a run to end."""
    rows = {}
    for key in table.given:
        value = read(key)
        try:
            selector = tasks.exit_codes(key) if re.match(r"-?\d", key) else _exception(table, key)
        except ValueError as error:
            table.complain(str(error), key)
        else:
            rows[selector] = value
    return {selector: value for selector, value in rows.items() if value is not None}


def _target(table: Table) -> tuple[str | None, bool]:
    """Return the name of the job or the chain, and whether it is a chain."""
    kind = table.one_of("job", "chain") or "job"
    return table.blueprint.refer(table, kind, kind, table.get(kind, name)), kind == "chain"


def _start(table: Table) -> Start | None:
    target, is_chain = _target(table)
    options = table.pick({"delay": duration, "copy_params": flag, "priority": integer})
    if is_chain:
        options |= table.pick({**_ORDER, "id": name, "replace": flag, "payload": anything})
        table.blueprint.check_states(table, target, options)
    return table.make(Start, target, params=table.table("params").every(), **options)


def chain(table: Table, own_name: str) -> None:
    refer = table.blueprint.refer
    nodes: list[Any] = [_node(it) for it in table.tables("nodes")]
    if table.one_of("nodes", "steps") == "steps":
        steps = table.get("steps", several(name)) or []
        nodes = [table.make(Node, it, refer(table, "steps", None, it)) for it in steps]
    sources = [source for source in map(_source, table.tables("sources")) if source]
    options = table.pick({"title": text, "max_orders": integer, "max_steps": integer})
    notices.rule(table, own_name)
    table.blueprint.chain(table, own_name, nodes, sources=sources, **options)


def _node(table: Table) -> Node | Fork | Wait | End | FileSink | None:
    does = [key for key in ("job", "chain", "fork", "each") if table.has(key)]
    awaited = [key for key in _AWAITED if table.has(key)]
    sink = table.pick({"move_to": table.path, "remove": flag})
    others = [*does, *sink]
    if awaited and others:
        message = f"a node with {awaited[0]} only waits; give {others[0]} a node of its own"
        table.complain(message, others[0])
    # With only a wait's options it is a wait that lacks something, and no end.
    if awaited or (not others and table.has("timeout")):
        return _wait(table)
    if not does:
        state, ok = table.need("state", name), table.get("ok", flag)
        if sink:
            return table.make(FileSink, state, ok=ok, **sink)
        return table.make(End, state, ok=ok)
    kind = table.one_of(*does, *sink)
    exits = table.table("on_exit")
    way = table.pick(_WAY)
    way["setbacks"] = _retry(table, "setbacks")
    way["on_exit"] = _by_exit(exits, lambda key: exits.get(key, name))
    if kind in ("job", "chain"):
        target, _ = _target(table)
        return table.make(Node, table.get("state", name) or target, target, **way)
    way |= table.pick({"over": text, "into": text, "on_failure": text})
    refer = partial(table.blueprint.refer, table, kind or "", None)
    if kind == "each":
        way["each"] = refer(table.get("each", name))
    branches = [refer(branch) for branch in table.get("fork", several(name)) or []]
    return table.make(Fork, table.need("state", name), branches, **way)


def _wait(table: Table) -> Wait | None:
    options = table.pick(
        {
            **_WAY,
            **dict.fromkeys(("signal", "timeout_state", "into"), name),
            **dict.fromkeys(("settle", "timeout"), duration),
            "file": table.path_template,
        }
    )
    orders = [_awaited_order(it) for it in table.tables("orders")]
    state = table.need("state", name)
    # Without a value that was refused, it would be blamed for lacking that too.
    if not table.is_sound or None in orders:
        return None
    return table.make(Wait, state, orders=orders, **options)


def _awaited_order(table: Table) -> tuple[str, str] | None:
    chain = table.blueprint.refer(table, "chain", "chain", table.need("chain", name))
    id = table.need("id", name)
    return (chain, id) if chain and id else None


def _source(table: Table) -> FileOrderSource | None:
    options = table.pick(
        {
            "regex": text,
            "state": name,
            "settle": duration,
            "interval": duration,
            "max_orders": integer,
            "steps_write": flag,
            "marker": text,
        }
    )
    return table.make(FileOrderSource, table.need("directory", table.path), **options)


def entry(table: Table, id: str, calendars: Names, dialect: str) -> None:
    trigger = times.trigger(table, calendars)
    target, is_chain = _target(table)
    options = table.pick(
        {
            "timezone": zone,
            "paused": flag,
            **dict.fromkeys(("overlap", "misfire"), text),
            **dict.fromkeys(("misfire_after", "jitter"), duration),
        }
    )
    options["params"] = table.table("params").every()
    if is_chain:
        options |= {"order": table.pick(_ORDER), "payload": table.get("payload", anything)}
        if order_id := table.get("order_id", name):
            options["order"]["id"] = order_id
    notices.rule(table, id)
    alerts = notices.alerts(table, id)
    if table.get("enabled", flag, True):
        table.blueprint.entry(table, id, trigger, target, **options)
        if table.has("count") and getattr(trigger, "needs_facts", False):
            table.blueprint.once(table, "its count would begin again at each restart", "count")
        for when, check in alerts:
            table.blueprint.entry(table, check.name, when, check, timezone=options.get("timezone"))


def order(table: Table, id: str) -> None:
    blueprint = table.blueprint
    target = blueprint.refer(table, "chain", "chain", table.need("chain", name))
    options = table.pick({**_ORDER, "payload": anything, "replace": flag, "renew": flag})
    options |= {"params": table.table("params").every(), "suspended": table.get("suspended", flag)}
    trigger = table.make(At, table.get("at", times.instant)) or AfterLoading()
    if table.get("enabled", flag, True):
        blueprint.order(table, f"{target},{id}", trigger, target, id=id, **options)
