"""Reads a configuration, and follows its edits."""

import logging
import os
from pathlib import Path
from typing import Any

from chainsched import Scheduler, TaskCollector, TaskTable
from chainsched.config.blueprint import Blueprint
from chainsched.config.files import Files
from chainsched.config.problems import ConfigError, Problem, in_order
from chainsched.config.sos.layout import read_sos
from chainsched.config.toml.settings import read_toml
from chainsched.config.workshop import Workshop
from chainsched.notify import MailRule

logger = logging.getLogger("chainsched.config")


class Configuration(TaskCollector):
    """The last good reading of a file or a hot folder. Raises ConfigError if the first is bad.

    Work that each restart would repeat is a warning or, if it is `strict`, a problem.
    """

    interval = 1

    def __init__(
        self,
        path: str | os.PathLike[str],
        profile: str | None = None,
        store: Any = None,
        *,
        strict: bool = False,
        service: Any = None,
    ) -> None:
        self.path = Path(path).absolute()
        self.profile = profile
        self._store = store
        self._strict = strict
        self._service = service
        self._may_be_lent_threads = True
        self._files = Files()
        self._workshop = Workshop()
        self._problems: list[Problem] = []
        self._warned: set[tuple[str, str]] = set()
        blueprint, self.table = self._read()
        if self._problems:
            self._warnings = blueprint.warnings
            self.warn()
            raise ConfigError(*self._problems)
        self.settings, self.arguments = blueprint.settings, blueprint.scheduler
        self.names_store, self.names_service = blueprint.names_store, blueprint.names_service
        self.mailer = blueprint.mail.mailer
        self._accept(blueprint)

    @property
    def is_quiet(self) -> bool:  # type: ignore[override]
        return self._files.is_quiet

    def add_to(self, scheduler: Scheduler) -> None:
        taken = scheduler.jobs.keys() | scheduler.chains.keys()
        clashes = [it.name for it in self.table.definitions if it.name in taken]
        if clashes:
            message = f'the scheduler has a job or a chain "{clashes[0]}" already; rename one'
            raise ConfigError(Problem(str(self.path), None, message))
        scheduler.add_collector(self, self.table)
        if self.mailer is not None:
            scheduler.add_listener(self.mailer)
        self.warn()

    def removed(self, scheduler: Scheduler) -> None:
        if self.mailer is not None:
            scheduler.remove_listener(self.mailer)

    def refuse_manual_services(self) -> None:
        """For a host that lends no thread: raise ConfigError for one, now and after an edit."""
        self._may_be_lent_threads = False
        if self._needs_lending:
            raise ConfigError(*self._needs_lending)

    def takes_orders(self, job: str) -> bool:
        return job in self._order_jobs

    def mail_rule(self, job: str) -> MailRule | None:
        return self._mail.rule_of(job) if job in self._names else None

    def warn(self) -> None:
        """Log what has no effect, unless an earlier reading has."""
        for warning in in_order(self._warnings):
            if (warning.file, warning.message) not in self._warned:
                logger.warning("%s", warning)
        self._warned = {(warning.file, warning.message) for warning in self._warnings}

    def get_tasks(self) -> TaskTable:
        if self._files.have_changed():
            self._reload()
        if self._problems:
            raise ConfigError(*self._problems) from None
        return self.table

    def _reload(self) -> None:
        blueprint, table = self._read()
        if self._problems:
            return
        fixed = blueprint.settings, blueprint.scheduler, blueprint.mail.mailer
        if fixed != (self.settings, self.arguments, self.mailer):
            message = (
                "the scheduler's zone, dialect, store, workers, middleware, ports, allowed hosts, "
                "tokens or [mail] have changed, which takes a restart; until then no edit takes "
                "effect"
            )
            self._problems = [Problem(str(self.path), None, message)]
            return
        self.table = table
        self._accept(blueprint)
        logger.info("%s has been read again", self.path)
        self.warn()

    def _accept(self, blueprint: Blueprint) -> None:
        self._workshop, self._warnings = blueprint.workshop, blueprint.warnings
        self._needs_lending, self._order_jobs = blueprint.needs_lending, blueprint.order_jobs
        self._mail, self._names = blueprint.mail, {it.name for it in self.table.definitions}
        if self.mailer is not None:
            self.mailer.set_rules(blueprint.mail.rules)

    def _read(self) -> tuple[Blueprint, TaskTable]:
        self._files = Files(self._files)
        blueprint = Blueprint(self._files, Workshop(self._workshop), self._store, self._service)
        if self.path.suffix.lower() == ".toml":
            read_toml(blueprint, self.path, self.profile)
        elif self.profile is None:
            read_sos(blueprint, self.path)
        else:
            blueprint.problems.append(Problem(str(self.path), None, "only TOML has profiles"))
        blueprint.scheduler["store"] = blueprint.store
        table = blueprint.table()
        found = blueprint.problems if self._strict else blueprint.warnings
        found.extend(repeat for part, repeat in blueprint.repeats.items() if part.is_sound)
        if not self._may_be_lent_threads:
            blueprint.problems += blueprint.needs_lending
        self._problems = in_order(blueprint.problems)
        return blueprint, table

    def __repr__(self) -> str:
        return f"Configuration({str(self.path)!r})"
