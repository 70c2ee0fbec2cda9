"""The tasks that a file can name: a program, a script or a Python function."""

import os
import pkgutil
import re
import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, timedelta
from functools import partial
from importlib import invalidate_caches
from inspect import signature
from pathlib import Path
from typing import Any, Self

from chainsched import Job, JobChain, ProcessTask, RunError, TaskContext
from chainsched.config.code_words import roles
from chainsched.config.values import substitute

# A run's variables: those that whoever starts it can choose, and those that they cannot.
_OF_A_RUN = re.compile(r"SCHEDULER_(PARAM_.*|ORDER_ID|TASK_TRIGGER_FILES)")
_OWN = re.compile(r"SCHEDULER_(JOB_NAME|JOB_CHAIN\w*|ORDER_STATE|RETURN_VALUES|TASK_ID)")
_INERT = re.compile(r"[\w@+=:,./-]*")
_OPTION = re.compile(r"-(?![\d.]*\Z)")


class Command(ProcessTask):
    """Fills in `${NAME}` for each run, so that a value is text within its one argument.

    `params` are the job's own, which its author may use to pass options.
    """

    dollar = "$"
    """How the file's format writes a dollar sign that reaches the program."""

    def __init__(self, command: list[str], *, params: Mapping[str, Any], **options: Any) -> None:
        super().__init__(command, **options)
        self._written = [str(value) for value in params.values()]
        settled = [substitute(word, self._settled_or_kept) for word in command]
        self._roles = roles(settled)
        for word, role in zip(command, self._roles, strict=True):
            if role in ("program", "code"):
                substitute(word, partial(self._refuse_as, role))

    def arguments(self, env: Mapping[str, str]) -> list[str]:
        filled = [substitute(word, lambda name: self.lookup(name, env)) for word in self.command]
        takes_options = True
        for word, value, role in zip(self.command, filled, self._roles, strict=False):
            takes_options = role == "program" or (takes_options and word != "--")
            is_open = role == "text" and takes_options
            is_written = (
                substitute(word, self._settled_or_kept)[:1] == "-" or value in self._written
            )
            if is_open and _OPTION.match(value) and not is_written:
                raise RunError(
                    f'{word} begins with "-", so the program would take it for an option; '
                    f'write "--" before it, or ./{word} for a file'
                )
        return filled

    def lookup(self, name: str, env: Mapping[str, str]) -> str:
        # The environment first, or whoever adds an order could redefine ${HOME}.
        parameter = None if _OWN.fullmatch(name) else env.get(_of_parameter(name))
        for value in (env.get(name), self._settled(name), parameter):
            if value is not None:
                return value
        return self.unset(name)

    def unset(self, name: str) -> str:
        raise RunError(f"the command has ${{{name}}}, which is no variable and no parameter")

    def _settled(self, name: str) -> str | None:
        """Return a variable that is known now, and that no run can choose."""
        return None if _OF_A_RUN.fullmatch(name) else self.env.get(name, os.environ.get(name))

    def _settled_or_kept(self, name: str) -> str:
        value = self._settled(name)
        return f"${{{name}}}" if value is None else value

    def _refuse_as(self, role: str, name: str) -> str:
        value = "" if _OWN.fullmatch(name) else self._settled(name)
        if value is not None and (role == "program" or _INERT.fullmatch(value)):
            return value
        if role == "program":
            raise ValueError(
                f"${{{name}}} in the command would choose the program, and is no variable of the "
                "scheduler's environment; set it there, or write the program's name"
            )
        variable = name if value is not None or _OF_A_RUN.fullmatch(name) else _of_parameter(name)
        raise ValueError(
            f"${{{name}}} in the command would be run as code; pass it as an argument or as input "
            f'to that code, or have it read the variable, as a shell does with "{self.dollar}'
            f'{variable}"'
        )


def _of_parameter(name: str) -> str:
    return "SCHEDULER_PARAM_" + name.replace(".", "_").upper()


def words(line: str) -> list[str]:
    try:
        ProcessTask(line or "-")
    except ValueError as error:
        reason = str(error).rpartition(";")[0] or error
        raise ValueError(f"{reason}; quote it as an argument, or run it in a shell") from None
    return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)


def make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    invalidate_caches()


def imported(reference: str, folder: Path, what: str = "function") -> Any:
    """Import `module:name`, from the configuration's folder if it is nowhere else."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference):
        raise ValueError(f'"{reference}" is not of the form module:{what}')
    make_importable(folder)
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ValueError(f'cannot load "{reference}": {type(error).__name__}: {error}') from error


def instance(kind: type, reference: str, **options: Any) -> Any:
    try:
        return kind(**options)
    except Exception as error:
        raise ValueError(
            f'cannot make "{reference}": {type(error).__name__}: {error}; '
            "make an instance in a module, and name that"
        ) from error


def python_task(reference: str, folder: Path) -> Any:
    task = imported(reference, folder)
    if task is None or isinstance(task, JobChain):
        raise ValueError(f'"{reference}" is {task!r}; name a function, a Task or a Job')
    return task


def with_arguments(task: Any, reference: str, /, *args: Any, **kwargs: Any) -> Any:
    call = (task if isinstance(task, Job) else Job(task)).call
    if isinstance(task, Job):
        task.bind(*args, **kwargs)  # which checks them
    takes_context = call.wants_context and call.check(args, kwargs)
    names = list(signature(call.function).parameters) if takes_context else []
    if "context" in names[: len(args)]:  # by position, one of them would take its place
        if len(args) > len(call.names):
            raise ValueError(f"args cannot fill *{names[-1]} after context; put context last")
        args, kwargs = (), dict(zip(call.names, args, strict=False)) | kwargs
    if not isinstance(task, Job):
        return partial(task, *args, **kwargs)
    return Job(_Applied.of(reference, args, kwargs), **rules_of(task))


class _Applied(partial[Any]):
    """Goes to a worker process by reference, as a decorated function cannot be pickled."""

    reference: str

    @classmethod
    def of(cls, reference: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        applied = cls(pkgutil.resolve_name(reference).call.function, *args, **kwargs)
        applied.reference = reference
        return applied

    def __reduce__(self) -> Any:
        return _Applied.of, (self.reference, self.args, self.keywords)


def rules_of(job: Job) -> dict[str, Any]:
    """Return the keywords that give another job the same rules."""
    rules = {key: getattr(job, key) for key in signature(Job).parameters if key != "task"}
    rules["condition"] = job.condition and job.condition.function
    rules["on_exit"] = job.on_exit and job.on_exit.rows
    return rules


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


def start_job(context: TaskContext, job: str, delay: float = 0, **options: Any) -> None:
    """Start a job whatever its window, or in it. An entry's run would be skipped outside it."""
    at = context.now.astimezone(UTC) + timedelta(seconds=delay) if delay else None
    context.scheduler.launch(job, at=at, **options)
