"""A program as a task."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import ProcessFailed
from chainsched.tasks.naming import command_label
from chainsched.tasks.process_env import Account, checked_env, run_variables
from chainsched.tasks.task import Task

StrPath = str | os.PathLike[str]

_SHELL_OPERATOR = re.compile(r"\d?[<>]|[|&;]")


class ProcessTask(Task):
    """Runs a program, and fails with ProcessFailed unless it exits with code 0.

    `command` is an argument list, or a string: one that is split into words or, with `shell`
    (True, or the path of a shell), a shell line. `env` adds to the scheduler's environment or,
    for another `user`, to a clean one.
    `stdin`, `stdout` and `stderr` name files, and `input` is text to read in place of `stdin`.
    Output that goes to no file goes to the run's log, as does what the program writes to its own
    `log_file`. Relative file names count from `cwd`.
    """

    def __init__(
        self,
        command: StrPath | Sequence[StrPath],
        *,
        env: Mapping[str, StrPath] | None = None,
        cwd: StrPath | None = None,
        input: str | None = None,
        stdin: StrPath | None = None,
        stdout: StrPath | None = None,
        stderr: StrPath | None = None,
        log_file: StrPath | None = None,
        user: str | int | None = None,
        shell: bool | StrPath = False,
        fail_on_stderr: bool = False,
    ) -> None:
        self.shell = shell if isinstance(shell, bool) else _text(shell, "shell")
        self.command = _command(command, bool(shell))
        self.env = checked_env(env)
        self.cwd = _path(cwd, "cwd")
        self.input = input
        self.stdin = _path(stdin, "stdin")
        self.stdout = _path(stdout, "stdout")
        self.stderr = _path(stderr, "stderr")
        self.log_file = _path(log_file, "log_file")
        self.user = None if user is None else Account.of(user).name
        self.fail_on_stderr = fail_on_stderr
        if input is not None and not isinstance(input, str):
            raise TypeError(f"input must be a str, not {type(input).__name__}")
        if input is not None and stdin is not None:
            raise ValueError("give either input (text) or stdin (a file), not both")
        if self.stdin and self.stdin in (self.stdout, self.stderr):
            raise ValueError(f"{self.stdin} would be emptied for output before it is read as stdin")
        if fail_on_stderr and self.stderr and self.stderr in (self.stdout, Path(os.devnull)):
            raise ValueError("fail_on_stderr needs stderr in a file of its own, or in none")

    @property
    def command_line(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)

    def task_label(self) -> str:
        return command_label(self.command_line)

    def arguments(self, env: Mapping[str, str]) -> str | Sequence[str]:
        """Return the command for a run that has this environment. Override it to compute one."""
        return self.command

    def execute(self, context: TaskContext) -> None:
        from chainsched.tasks.process_group import ProcessGroup
        from chainsched.tasks.process_streams import Streams

        credentials = {} if self.user is None else Account.of(self.user).credentials()
        run, env = context.executor, self.environment(context)
        context.checkpoint()
        with ExitStack() as stack:
            streams = Streams(stack, self.cwd or Path(), credentials, run.run_log.write)
            redirections = streams.connect(self.input, self.stdin, self.stdout, self.stderr)
            if self.log_file:
                streams.follow(self.log_file)
            group = ProcessGroup(
                **self._invocation(env),
                **redirections,
                **credentials,
                env=env,
                cwd=self.cwd,
            )
            code = group.supervise(run, streams)
        if code or (self.fail_on_stderr and streams.stderr_end):
            raise ProcessFailed(self.task_label(), code, streams.stderr_end.strip())

    def environment(self, context: TaskContext) -> dict[str, str]:
        """Return the program's variables. A subclass may add to them."""
        base = os.environ if self.user is None else Account.of(self.user).environment()
        return {**base, **run_variables(context), **self.env}

    def _invocation(self, env: Mapping[str, str]) -> dict[str, Any]:
        command = self.arguments(env)
        if not isinstance(command, str):
            return {"args": command}
        if isinstance(self.shell, str):
            if sys.platform == "win32" and Path(self.shell).stem.lower() == "cmd":
                return {"args": command, "shell": True}  # it has no -c, and its own way to quote
            return {"args": [self.shell, "-c", command]}
        # On Windows a program splits its own command line.
        whole = self.shell or sys.platform == "win32"
        return {"args": command if whole else shlex.split(command), "shell": self.shell}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.task_label()!r})"


def _text(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str or a path, not {value!r}")
    if "\0" in text:
        raise ValueError(f"{what} contains a NUL character: {text[:80]!r}")
    return text


def _path(value: StrPath | None, what: str) -> Path | None:
    if value == "":
        raise ValueError(f"{what} is empty; give a path or leave it out")
    return None if value is None else Path(_text(value, what))


def _command(command: StrPath | Sequence[StrPath], shell: bool) -> str | tuple[str, ...]:
    if isinstance(command, str):
        if not _text(command, "the command").strip():
            raise ValueError("the command is empty")
        if not shell:
            _check_words(command)
        return command
    if shell:
        raise TypeError("with shell, the command is one str; a path or a list needs no shell")
    words = [command] if isinstance(command, os.PathLike) else command
    if not isinstance(words, list | tuple):
        raise TypeError(f"the command must be a str, a path or a list of them, not {command!r}")
    if not words or words[0] == "":
        raise ValueError("the command is empty")
    return tuple(_text(word, "each word of the command") for word in words)


def _check_words(command: str) -> None:
    """Refuse a line that was meant for a shell, whose operators would pass as arguments."""
    try:
        shlex.split(command, posix=sys.platform != "win32")
    except ValueError as error:
        raise ValueError(f"cannot split {command!r} into words: {error}; pass a list") from None
    for word in re.sub(r""""(?:\\.|[^"\\])*"|'[^']*'""", "_", command).split():
        if _SHELL_OPERATOR.match(word):
            raise ValueError(
                f'only a shell understands "{word}" in {command!r}; pass shell=True, or a list'
            )
