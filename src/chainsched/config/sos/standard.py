"""SOS JobScheduler's standard Java jobs, where they have a counterpart."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from chainsched import RunError, Task, TaskContext
from chainsched.config.sos.element import duration
from chainsched.standard import CleanUp

_TEMPORARY = "java.io.tmpdir"


def standard_task(java_class: str, params: Mapping[str, Any]) -> Any | None:
    """Return the task for a class, or None. `params` are the job's, over the scheduler's."""
    if java_class.strip() == "sos.scheduler.job.JobSchedulerCleanupFiles":
        return CleanupFiles(params)
    return None


class CleanupFiles(Task):
    """Reads its parameters at each run, as an order's go before the job's."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._params = dict(params)
        self._own = _clean_ups(params)

    def task_label(self) -> str:
        return "; ".join(task.task_label() for task in self._own)

    def execute(self, context: TaskContext) -> None:
        tasks = _clean_ups(self._params | context.params)
        # Or whoever may add an order could remove any file.
        for task in tasks:
            if not any(task.directory.is_relative_to(own.directory) for own in self._own):
                raise RunError(
                    f'file_path is "{task.directory}" for this run, which is outside the job\'s '
                    "own; give the job a file_path that holds it"
                )
        for task in tasks:
            task.execute(context)


def _clean_ups(params: Mapping[str, Any]) -> list[CleanUp]:
    paths = _param(params, "source_file", "file", "file_path") or _TEMPORARY
    regexes = _param(params, "file_spec", "file_specification") or "^(sos.*)"
    age = _age(_param(params, "file_age") or "24:00")
    directories, patterns = paths.rstrip(";").split(";"), regexes.rstrip(";").split(";")
    if len(patterns) == 1:
        patterns *= len(directories)
    try:
        if len(patterns) != len(directories):  # to guess might remove the wrong files
            raise ValueError("give one regular expression, or one for each directory")
        return [
            CleanUp(_directory(directory.strip()), pattern, older_than=age)
            for directory, pattern in zip(directories, patterns, strict=True)
        ]
    except ValueError as error:
        raise ValueError(f'file_path "{paths}", file_specification "{regexes}": {error}') from None


def _param(params: Mapping[str, Any], *names: str) -> str:
    """Return the first that has a value. SOS also knows each name without its underscores."""
    values = (params.get(name, params.get(name.replace("_", ""))) for name in names)
    return next(filter(None, (str(it).strip() for it in values if it is not None)), "")


def _directory(written: str) -> Path | str:
    if written.lower() == _TEMPORARY:
        return Path(gettempdir()).resolve()  # which is behind a link on macOS
    return written and os.path.abspath(written)


def _age(written: str) -> float:
    try:
        # Unlike SOS's other durations, a plain number counts milliseconds here.
        return duration(written) / (1000 if re.fullmatch(r"[0-9.]+", written) else 1)
    except ValueError:
        raise ValueError(
            f'file_age is "{written}"; write HH:MM, HH:MM:SS or milliseconds, such as "24:00"'
        ) from None
