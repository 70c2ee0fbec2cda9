"""The environment of a program, and the account that it runs under."""

import json
import os
import re
import sys
from collections.abc import Mapping
from datetime import date, time
from typing import Any, NamedTuple, Self

from chainsched.tasks.context import TaskContext


def checked_env(env: Mapping[str, str | os.PathLike[str]] | None) -> dict[str, str]:
    """Return a copy of `env`. Its values may be secrets, so no error shows one."""
    if env is None:
        return {}
    if not isinstance(env, Mapping):
        raise TypeError(f"env must be a mapping of names to values, not a {type(env).__name__}")
    checked = {}
    for name, value in env.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise ValueError('each name in env must be a non-empty str with no "=" or NUL in it')
        text = value if isinstance(value, str) else _fspath(name, value)
        if "\0" in text:
            raise ValueError(f"the value of {name} contains a NUL character")
        # Windows takes Path and PATH for one variable, and `os.environ` has the second.
        checked[name.upper() if sys.platform == "win32" else name] = text
    return checked


def _fspath(name: str, value: os.PathLike[str]) -> str:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"env[{name!r}] must be a str or a path, not {type(value).__name__}")
    return os.fspath(value)


def run_variables(context: TaskContext) -> dict[str, str]:
    """Return the variables that tell a program about its run."""
    order, params = context.order, context.params
    files = params.get("changed_files") or ()
    return checked_env(
        {
            **{_variable(name): _as_text(value) for name, value in params.items()},
            "SCHEDULER_DATE": context.date.isoformat(),
            "SCHEDULER_DUE": context.due.isoformat(),
            "SCHEDULER_KEY": context.key,
            "SCHEDULER_JOB_NAME": context.executor.name,
            "SCHEDULER_JOB_CHAIN": order.chain if order else "",
            "SCHEDULER_ORDER_ID": order.id if order else "",
            "SCHEDULER_TASK_ID": context.executor.id,
            "SCHEDULER_TASK_TRIGGER_FILES": (
                ";".join(map(str, files)) if isinstance(files, list | tuple) else str(files)
            ),
        }
    )


def _variable(parameter: str) -> str:
    # Shells drop or cannot name a variable with any other character.
    return "SCHEDULER_PARAM_" + re.sub(r"\W", "_", parameter).upper()


def _as_text(value: object) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, default=_as_text)
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str

    @classmethod
    def of(cls, user: str | int) -> Self:
        if sys.platform == "win32":
            raise ValueError("a program cannot be run as another user on Windows")
        import pwd

        if isinstance(user, bool) or not isinstance(user, str | int):
            raise TypeError(f"user must be a name or a numeric id, not {user!r}")
        try:
            entry = pwd.getpwnam(user) if isinstance(user, str) else pwd.getpwuid(user)
        except KeyError:
            raise ValueError(f'there is no user "{user}" on this system') from None
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)

    @property
    def is_ours(self) -> bool:
        return sys.platform == "win32" or self.uid == os.geteuid()

    def environment(self) -> dict[str, str]:
        """Return what its programs start from. Our variables may be secrets from another user."""
        base = os.environ if self.is_ours else {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
        return {**base, "HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def credentials(self) -> dict[str, Any]:
        """Return Popen's arguments for this account: none for our own, which needs no privilege."""
        if sys.platform == "win32" or self.is_ours:
            return {}
        groups = os.getgrouplist(self.name, self.gid)
        return {"user": self.uid, "group": self.gid, "extra_groups": groups}
