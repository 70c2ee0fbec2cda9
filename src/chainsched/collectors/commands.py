"""Turns what follows the pattern on a crontab line into a task."""

import json
import os
import pkgutil
import re
import shutil
from collections.abc import Mapping
from typing import Any, NamedTuple

from chainsched.tasks.job import Job
from chainsched.tasks.naming import call_label
from chainsched.tasks.process import ProcessTask
from chainsched.tasks.process_env import Account

_PATH_OPTIONS = {"IN": "stdin", "OUT": "stdout", "ERR": "stderr", "DIR": "cwd"}
_OPTION = re.compile(r"(IN|OUT|ERR|DIR|ENV):(.*)", re.DOTALL)
_CRON4J_START = re.compile(r'"?(?:IN|OUT|ERR|DIR|ENV|python|java):')
_QUOTED = re.compile(r'"(?:\\.|[^"\\])*"')
_CRON4J_WORD = re.compile(rf"{_QUOTED.pattern}|\S+")
_CRON4J_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_COMMAND = re.compile(r"(?:\\.|[^%])*+")
# What follows a program, and hardly begins a command.
_ARGUMENT = re.compile(r"[-&|;#]|\d?[<>]")


class Command(NamedTuple):
    task: Any
    label: str
    """What its default id is made of."""
    args: tuple[str, ...] = ()
    user: str | None = None


class CronCommand(ProcessTask):
    """A shell line of which Debian's cron would halve each pair of backslashes."""

    def arguments(self, env: Mapping[str, str]) -> str:
        # Only now, so that its id and its errors show the line as the file has it.
        return self.command_line.replace("\\\\", "\\")


def is_cron4j(text: str) -> bool:
    return _CRON4J_START.match(text) is not None


def has_bare_percent(text: str) -> bool:
    return _COMMAND.fullmatch(text) is None


def unix_command(text: str, variables: Mapping[str, str], user: str | None = None) -> Command:
    """Read a shell line, in which `%` ends the command and each line of its input."""
    _refuse_cron4j(text)
    line = _COMMAND.findall(text)[0]
    # In the input, unlike the command, a backslash does not escape another.
    stdin = re.sub(r"(?<!\\)%", "\n", text[len(line) + 1 :]).replace("\\%", "%")
    task = (CronCommand if "\\\\" in line else ProcessTask)(
        line.replace("\\%", "%").rstrip(),
        shell=variables.get("SHELL") or True,
        env=variables,
        cwd=variables.get("HOME") or _home(user),
        input=stdin.removesuffix("\n") + "\n" if stdin else None,
        user=user,
    )
    return Command(task, task.task_label(), user=user)


def supercronic_command(text: str, variables: Mapping[str, str]) -> Command:
    """Read a shell line as it stands. `HOME` is a variable like any other."""
    _refuse_cron4j(text)
    task = ProcessTask(text, shell=variables.get("SHELL") or True, env=variables)
    return Command(task, task.task_label())


def _refuse_cron4j(text: str) -> None:
    if is_cron4j(text):
        raise ValueError("this is a cron4j line, and the file is read in a Unix dialect")


def system_command(text: str, variables: Mapping[str, str]) -> Command:
    user, *command = text.split(maxsplit=1)
    if not command:
        raise ValueError(f'a system crontab needs a user and a command, not only "{user}"')
    could_run = _is_program(user, variables) and _ARGUMENT.match(command[0])
    if could_run or command[0].startswith("-") or not _is_user(user):
        raise ValueError(
            f'a system crontab has a user before the command, and "{user}" '
            f"{'begins a command' if _is_user(user) else 'is no user on this system'}; "
            "write one after the time fields, such as root"
        )
    return unix_command(command[0], variables, user)


def refuse_user_column(text: str, variables: Mapping[str, str]) -> None:
    """Refuse a line of a system crontab, whose user would be run as the program."""
    first, *rest = text.split(maxsplit=1) or [""]
    has_command = rest and not _ARGUMENT.match(rest[0])
    if has_command and _is_user(first) and not _is_program(first, variables):
        raise ValueError(
            f'"{first}" is a user and no program; pass dialect="system" for a crontab that names '
            "a user on each line, or write the program with its path"
        )


def _is_user(word: str) -> bool:
    try:
        Account.of(word)
    except ValueError:
        return False
    return True


def _is_program(word: str, variables: Mapping[str, str]) -> bool:
    # Nearly every system has a user "mail", also one that only checks the file.
    return word == "mail" or shutil.which(word, path=variables.get("PATH")) is not None


def _home(user: str | None) -> str | None:
    if user is None:
        return None
    home = Account.of(user).home
    return home if os.path.isdir(home) else "/"


def cron4j_command(text: str, variables: Mapping[str, str]) -> Command:
    """Read options, and then a program with its arguments, or a function with its."""
    words = [_unquoted(word) for word in _CRON4J_WORD.findall(text)]
    env: dict[str, str] = {}
    paths: dict[str, Any] = {}
    while words and (option := _OPTION.fullmatch(words[0])):
        del words[0]
        kind, value = option.groups()
        if kind == "ENV":
            name, equals, setting = value.partition("=")
            if not (name and equals):
                raise ValueError("ENV: must be followed by NAME=value")
            env[name] = setting
        elif value:
            # As in cron4j, DIR: has no bearing on the other three.
            paths[_PATH_OPTIONS[kind]] = os.path.abspath(value)
        else:
            raise ValueError(f"{kind}: must be followed by a path, with no space between")
    if not words:
        raise ValueError("there is no command after the options")
    if words[0].startswith("java:"):
        raise ValueError(f'cannot run "{words[0]}"; write python:module#function')
    if words[0].startswith("python:"):
        if env or paths:
            raise ValueError("IN:, OUT:, ERR:, ENV: and DIR: are for programs, not for python:")
        return _python_command(words[0], tuple(words[1:]))
    task = ProcessTask(words, env={**variables, **env}, **paths)
    return Command(task, task.task_label())


def _unquoted(word: str) -> str:
    if not word.startswith('"'):
        if '"' in word and (option := _OPTION.match(word)):
            raise ValueError(f'put the quotes around the whole option, as in "{option[1]}:a b"')
        return word
    if not _QUOTED.fullmatch(word):
        raise ValueError("a double quote is opened and never closed")
    # The escapes are JSON's, but any other backslash is only a character.
    return _CRON4J_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), word[1:-1])


def _python_command(word: str, args: tuple[str, ...]) -> Command:
    module, _, name = word.removeprefix("python:").partition("#")
    if not all(part.isidentifier() for part in f"{module}.{name or 'main'}".split(".")):
        raise ValueError(f'"{word}" is not of the form python:module#function')
    try:
        task = pkgutil.resolve_name(f"{module}:{name or 'main'}")
    except (Exception, SystemExit) as error:
        raise ValueError(f'cannot load "{word}": {type(error).__name__}: {error}') from error
    job = task if isinstance(task, Job) else Job(task)
    job.call.check(args, None)
    return Command(task, call_label(job.label, args, None), args)
