"""A whole TOML file: the scheduler's own settings, and the way to the other sections."""

from functools import partial
from pathlib import Path
from typing import Any, get_args

import chainsched
from chainsched.config import tasks
from chainsched.config.blueprint import Blueprint, Settings
from chainsched.config.sos.layout import read_sos
from chainsched.config.toml import notices, services, times, work
from chainsched.config.toml.table import Names, Table, duration, open_file
from chainsched.config.values import choice, host, integer, name, port, several, text, zone
from chainsched.operations import LEVELS
from chainsched.support import store_on_server
from chainsched.types import Dialect


def read_toml(blueprint: Blueprint, path: Path, profile: str | None) -> None:
    root = open_file(blueprint, path, profile)
    if root is None:
        return
    scheduler = root.table("scheduler")
    blueprint.dialect = scheduler.get("dialect", choice(get_args(Dialect)))
    dialect = blueprint.dialect or "cron4j"
    blueprint.timezone = scheduler.get("timezone", zone)
    # The same instances at each reading, or any edit would look like a change of the middleware.
    middleware = partial(blueprint.workshop.make, _middleware, folder=scheduler.folder)
    blueprint.scheduler = {
        "timezone": blueprint.timezone,
        "dialect": dialect,
        "service": services.read(scheduler, "", "service"),
        **scheduler.pick({"max_coroutines": _size, "middleware": several(middleware)}),
    }
    blueprint.names_store, blueprint.names_service = map(scheduler.has, ("store", "service"))
    options = scheduler.pick({"lease": duration, "keep": duration})
    if blueprint.store is None:
        blueprint.store = _store(scheduler, options)
    blueprint.settings = _settings(root.table("remote"), root.table("dashboard"))
    blueprint.holidays = times.holidays(root)
    blueprint.params = root.table("params").every()
    if root.has("mail"):
        notices.mailer(root.table("mail"))

    calendars = Names("calendar", {n: times.calendar(it) for n, it in root.named("calendars")})
    named = Names("service", {n: services.read(it, n, "kind") for n, it in root.named("services")})
    for job, table in root.named("jobs"):
        work.job(table, job, calendars, named)
    for chain, table in root.named("chains"):
        work.chain(table, chain)
    for id, table in root.named("entries"):
        work.entry(table, id, calendars, dialect)
    for id, table in root.named("orders"):
        work.order(table, id)
    if sos := scheduler.get("sos", scheduler.path):
        read_sos(blueprint, sos)


def _size(value: object) -> int:
    if integer(value) < 1:
        raise ValueError("write 1 or more")
    return integer(value)


def _middleware(reference: object, folder: Path) -> chainsched.Middleware:
    found = tasks.imported(text(reference), folder, "name")
    if isinstance(found, type) and issubclass(found, chainsched.Middleware):
        found = tasks.instance(found, text(reference))
    if not isinstance(found, chainsched.Middleware):
        raise ValueError(f'"{reference}" is no Middleware; name an instance or a subclass of it')
    return found


def _store(table: Table, options: dict[str, Any]) -> Any:
    place = table.get("store", name, "memory")
    if place == "memory":
        for key in options:
            table.warn(f"{key} has no effect on a store in memory", key)
        return None
    if "://" in place or "=" in place:
        return table.make(store_on_server, place, **options)
    return table.make(chainsched.SQLiteStore, table.path(place), **options)


def _settings(remote: Table, dashboard: Table) -> Settings:
    rules = remote.table("allowed_hosts")
    for written in rules.given:
        rules.attempt(host, written)
    return Settings(
        rules.every(choice(LEVELS)),
        **remote.pick({"tcp_port": port, "udp_port": port, "bind": name}),
        tokens=dashboard.table("tokens").every(name),
        read_tokens=dashboard.table("read_tokens").every(name),
    )
