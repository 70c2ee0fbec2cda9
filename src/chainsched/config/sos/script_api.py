"""The part of SOS's objects that a monitor's script can use."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partialmethod
from typing import Any, NoReturn

from chainsched import TaskContext
from chainsched.config.part import hint


def spellings(name: str, known: Iterable[str]) -> list[str]:
    """Names that differ only in case are one parameter, so a new value goes to each."""
    return [it for it in known if it.upper() == name.upper()] or [name]


def order_id(id: str) -> str:
    """Each firing of a standing order is an order of its own, named CHAIN,ID@NUMBER."""
    standing = re.fullmatch(r"[^,]+,(.+)@\d+", id)
    return standing[1] if standing else id


class ScriptObject:
    """Refuses what SOS has beyond it. A plain object would take any assignment, to no effect."""

    _name: str

    @classmethod
    def lacks(cls, member: str) -> str | None:
        """Say what is wrong with using the member, if anything is."""
        members = {it for it in vars(cls) if not it.startswith("_")}
        if member in members:
            return None
        return f'{cls._name} has no "{member}" here{hint(member, members)}'

    def __getattr__(self, member: str) -> NoReturn:
        raise AttributeError(self.lacks(member))

    def __setattr__(self, member: str, value: object) -> None:
        if not member.startswith("_"):
            raise AttributeError(
                f"{self._name}.{member} cannot be set here; a monitor can set parameters, "
                "call setback(), and return True or False"
            )
        super().__setattr__(member, value)


class Variables(ScriptObject):
    _name = "params"

    def __init__(
        self, read: Callable[[], Mapping[str, Any]], write: Callable[[str, str], None]
    ) -> None:
        self._read, self._write = read, write

    def value(self, name: str) -> str:
        values = self._read()
        return str(values.get(spellings(name, values)[0], ""))

    def set_value(self, name: str, value: object) -> None:
        self._write(name, str(value))

    var, set_var = value, set_value

    @property
    def names(self) -> str:
        return ";".join(self._read())

    @property
    def count(self) -> int:
        return len(self._read())


class Log(ScriptObject):
    _name = "spooler_log"

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt = attempt

    def _write(self, level: int, text: object) -> None:
        self._attempt.context.log.log(level, "%s", text)

    def error(self, text: object) -> None:
        self._write(logging.ERROR, text)
        self._attempt.errors.append(str(text))

    warn = partialmethod(_write, logging.WARNING)
    info = partialmethod(_write, logging.INFO)
    debug = debug1 = debug2 = debug3 = debug4 = partialmethod(_write, logging.DEBUG)
    debug5 = debug6 = debug7 = debug8 = debug9 = debug


class Job(ScriptObject):
    _name = "spooler_job"

    def __init__(self, attempt: "Attempt") -> None:
        self._path = attempt.job

    @property
    def name(self) -> str:
        return self._path


class Order(ScriptObject):
    _name = "spooler_task.order"

    def __init__(self, attempt: "Attempt", order: Any) -> None:
        self._attempt, self._order = attempt, order

    @property
    def id(self) -> str:
        return order_id(self._order.id)

    @property
    def title(self) -> str:
        return self._order.title or ""

    @property
    def state(self) -> str:
        return self._order.state or ""

    @property
    def params(self) -> Variables:
        context = self._attempt.context

        def write(name: str, value: str) -> None:
            known = (*context.params, *context.passed_on)
            context.params.update(values := dict.fromkeys(spellings(name, known), value))
            context.pass_on(values)

        return Variables(lambda: {**self._order.params, **context.passed_on}, write)

    def setback(self) -> None:
        self._attempt.is_set_back = True


class Task(ScriptObject):
    _name = "spooler_task"

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt = attempt

    @property
    def id(self) -> str:
        return self._attempt.context.executor.id

    @property
    def exit_code(self) -> int:
        return self._attempt.exit_code

    @property
    def params(self) -> Variables:
        params = self._attempt.context.params

        def write(name: str, value: str) -> None:
            params.update(dict.fromkeys(spellings(name, params), value))

        return Variables(lambda: params, write)

    @property
    def order(self) -> Order | None:
        order = self._attempt.context.order
        return None if order is None else Order(self._attempt, order)


OBJECTS: dict[str, type[Log | Job | Task]] = {it._name: it for it in (Log, Job, Task)}
"""The variables that a script is given."""


class Attempt:
    """What the monitors of one attempt share, and have asked for."""

    def __init__(self, context: TaskContext, job: str) -> None:
        self.context = context
        self.job = job
        self.exit_code = 0
        self.errors: list[str] = []
        self.is_set_back = False

    def variables(self) -> dict[str, Any]:
        return {name: kind(self) for name, kind in OBJECTS.items()}
