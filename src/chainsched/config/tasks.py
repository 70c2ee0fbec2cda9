"""The tasks that a file can name: a program, a script or a Python function."""

import os
import pkgutil
import re
import shlex
import sys
from collections.abc import Mapping
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from chainsched import Job, JobChain, ProcessTask, RunError, TaskContext
from chainsched.config.values import substitute


class Command(ProcessTask):
    """Fills in `${NAME}` for each run, word by word, so that a value stays one argument."""

    def arguments(self, env: Mapping[str, str]) -> list[str]:
        return [substitute(word, lambda name: self.lookup(name, env)) for word in self.command]

    def lookup(self, name: str, env: Mapping[str, str]) -> str:
        # The environment first, or whoever adds an order could redefine ${HOME}.
        for variable in (name, "SCHEDULER_PARAM_" + name.replace(".", "_").upper()):
            if variable in env:
                return env[variable]
        return self.unset(name)

    def unset(self, name: str) -> str:
        raise RunError(f"the command has ${{{name}}}, which is no variable and no parameter")


def words(line: str) -> list[str]:
    try:
        ProcessTask(line or "-")
    except ValueError as error:
        reason = str(error).rpartition(";")[0] or error
        raise ValueError(f"{reason}; quote it as an argument, or run it in a shell") from None
    return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)


def python_task(reference: str, folder: Path) -> Any:
    """Import `module:function`, from the configuration's folder if it is nowhere else."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference):
        raise ValueError(f'"{reference}" is not of the form module:function')
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    invalidate_caches()
    try:
        task = pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ValueError(f'cannot load "{reference}": {type(error).__name__}: {error}') from error
    if task is None or isinstance(task, Job | JobChain):
        raise ValueError(f'"{reference}" is {task!r}; name a function or a Task')
    return task


def exit_codes(written: str) -> tuple[int, ...]:
    """Read codes and ranges of them, such as "1 7..9"."""
    codes: list[int] = []
    for word in written.split() or [""]:
        match = re.fullmatch(r"(-?[0-9]{1,10})(?:\.\.(-?[0-9]{1,10}))?", word)
        found = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(found) <= 1000:
            raise ValueError(f'"{word}" is no exit code, and no range of up to 1,000 such as 7..9')
        codes += found
    return tuple(codes)


def add_order(context: TaskContext, chain: str, suspended: bool = False, **options: Any) -> None:
    """Add a standing order under its own id, which an entry for the chain would not give it."""
    orders = context.scheduler.orders
    if not suspended:
        orders.add(chain, **options)
        return
    # Far ahead, so that no worker takes it before it is held.
    now = context.now
    order = orders.add(chain, at=now.replace(year=now.year + 4, day=1), **options)
    if order.added >= now and order.status == "waiting":
        order.suspend().update(at=now)


def start_job(context: TaskContext, job: str, **options: Any) -> None:
    """Start a job whatever its window, or in it. An entry's run would be skipped outside it."""
    context.scheduler.launch(job, **options)
