"""Schedulers from files: TOML, or the XML of SOS JobScheduler as one file or a hot folder."""

import os
from typing import Any

from chainsched import MemoryStore, Scheduler, TaskCollector
from chainsched.config.blueprint import Settings
from chainsched.config.collector import Configuration, logger
from chainsched.config.problems import ConfigError, Problem

__all__ = ["ConfigError", "Problem", "Settings", "add", "check", "load", "settings"]

_Path = str | os.PathLike[str]


def load(
    path: _Path, profile: str | None = None, *, store: Any = None, strict: bool = False
) -> Scheduler:
    """Return the scheduler that the file describes, not yet started. It follows later edits.

    `store` goes before the file's. If neither names one, work that each restart would repeat
    is a warning or, with `strict`, a problem.

    Raise ConfigError, with every problem.
    """
    configuration = Configuration(path, profile, store, strict=strict)
    scheduler = Scheduler(**configuration.arguments)
    configuration.add_to(scheduler)
    return scheduler


def add(scheduler: Scheduler, path: _Path, profile: str | None = None) -> TaskCollector:
    """Add the file's contents to a scheduler, which keeps its own store, service and middleware.

    `scheduler.remove_collector` takes the result, and removes its jobs, chains and entries.
    """
    store = None if isinstance(scheduler.store, MemoryStore) else scheduler.store
    configuration = Configuration(path, profile, store, service=scheduler.service)
    configuration.add_to(scheduler)
    if configuration.names_store:
        logger.warning("%s: its store is not used, as the scheduler has its own", path)
    if configuration.names_service:
        logger.warning("%s: its service is not used, as the scheduler has its own", path)
    if configuration.arguments.get("middleware"):
        logger.warning("%s: its middleware is not used; pass it to the scheduler", path)
    return configuration


def check(path: _Path, profile: str | None = None, *, store: Any = None) -> list[Problem]:
    """Return every problem. It imports the Python tasks, runs none, and touches no store."""
    try:
        Configuration(path, profile, store, strict=True).warn()
    except ConfigError as error:
        return error.problems
    return []


def settings(path: _Path, profile: str | None = None) -> Settings:
    """Return the settings that only `chainsched run` acts on."""
    return Configuration(path, profile).settings
