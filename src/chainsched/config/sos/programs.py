"""`<process>` and `<script>`: a job's task."""

import socket
import sys
from contextlib import suppress
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from typing import TYPE_CHECKING, Any

from chainsched import Job, Middleware, ProcessTask, RunError, TaskContext
from chainsched.config import tasks, values
from chainsched.config.sos.element import Element, template
from chainsched.config.sos.monitoring import Monitored
from chainsched.config.sos.script_api import order_id, spellings
from chainsched.config.sos.standard import standard_task

if TYPE_CHECKING:
    from chainsched.remote import RemoteServer


class Process(tasks.Command):
    """A program that sees its variables as it would under SOS JobScheduler."""

    dollar = "\\$"

    def __init__(
        self, command: list[str], *, job: str, monitors: Middleware | None = None, **options: Any
    ) -> None:
        super().__init__(command, **options)
        self.job = job
        # Not `Monitored`, as a ProcessService must see that this is a program.
        self.monitors = monitors or Middleware()

    def environment(self, context: TaskContext) -> dict[str, str]:
        env = super().environment(context)
        env["SCHEDULER_JOB_NAME"] = self.job.rpartition("/")[2]
        order = context.order
        folder, _, env["SCHEDULER_JOB_CHAIN"] = env["SCHEDULER_JOB_CHAIN"].rpartition("/")
        root = env["SCHEDULER_CONFIGURATION_DIRECTORY"]
        env["SCHEDULER_JOB_CHAIN_CONFIGURATION_DIRECTORY"] = (
            str(Path(root, folder)) if order else ""
        )
        env["SCHEDULER_ORDER_STATE"] = (order and order.state) or ""
        # The command line may have chosen other ports than the file.
        if server := _server(context):
            env["SCHEDULER_TCP_PORT"] = str(server.tcp_port or 0)
            env["SCHEDULER_UDP_PORT"] = str(server.udp_port or 0)
        env["SCHEDULER_ORDER_ID"] = order_id(env["SCHEDULER_ORDER_ID"])
        return env

    def execute(self, context: TaskContext) -> None:
        # On Windows a child that is left in the background may keep a file there open.
        with (
            self.monitors.around(context),
            TemporaryDirectory(prefix="chainsched-", ignore_cleanup_errors=True) as folder,
        ):
            returned = Path(folder, "return_values")
            returned.touch()
            run = copy(self)
            run.env = {**self.env, "SCHEDULER_RETURN_VALUES": str(returned)}
            run.command = (*self.command, *self.files(Path(folder)))
            try:
                ProcessTask.execute(run, context)
            finally:
                bad_line = _pass_on(returned, context)
            if bad_line is not None:
                raise RunError(f"line {bad_line} of $SCHEDULER_RETURN_VALUES is not name=value")

    def files(self, folder: Path) -> list[str]:
        """Write what a run needs into its folder, and return that as further arguments."""
        return []

    def unset(self, name: str) -> str:
        return ""


def _server(context: TaskContext) -> "RemoteServer | None":
    from chainsched.remote import server_of

    with suppress(RuntimeError):  # a worker process has no scheduler
        return server_of(context.scheduler)
    return None


def _pass_on(file: Path, context: TaskContext) -> int | None:
    """Pass on what the program has written, or return the number of a line that is no value."""
    text = file.read_text("utf-8-sig", "surrogateescape") if file.exists() else ""
    returned: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        name, equals, value = map(str.strip, line.partition("="))
        if name and equals:
            returned |= dict.fromkeys(spellings(name, (*context.params, *returned)), value)
        elif line.strip():
            return number
    if returned:
        context.pass_on(returned)
    return None


class Script(Process):
    """Runs its text from a file, so that its size is free and its standard input is its own."""

    def __init__(self, text: str, **options: Any) -> None:
        first = text.partition("\n")[0]
        shell = ["cmd", "/d", "/q", "/c"] if sys.platform == "win32" else ["/bin/sh"]
        super().__init__(first[2:].split(maxsplit=1) if first[:2] == "#!" else shell, **options)
        self.text = text

    def task_label(self) -> str:
        return f"the script of {self.job}"

    def files(self, folder: Path) -> list[str]:
        path = folder / ("script.cmd" if sys.platform == "win32" else "script")
        path.write_text(self.text, "utf-8", "surrogateescape")
        return [str(path)]


def task(
    job: Element,
    program: Element | None,
    name: str,
    params: dict[str, str],
    spooler_id: str,
    monitors: Middleware | None,
) -> Any:
    owners = [job, program] if program and program.tag == "process" else [job]
    variables = [it for owner in owners for it in owner.within("environment", "variable")]
    env = {it.need("name", values.name): it.get("value", it.expanded, "") for it in variables}
    env.pop(None, None)
    if program is None:
        job.complain("it needs a <script> or a <process>")
        return None
    options = {
        "job": name,
        "env": _surroundings(job, spooler_id) | env,
        "params": job.blueprint.params | params,
        "monitors": monitors,
    }
    if program.tag == "process":
        file = program.need("file", lambda file: template(values.name(file)))
        words = program.get("param", lambda line: tasks.words(template(line).strip())) or []
        log_file = program.get("log_file", lambda file: program.path(file) if file else None)
        return program.make(Process, [file, *words], log_file=log_file, **options)

    is_java = "java_class" in program.given and "language" not in program.given
    language = "java" if is_java else program.need("language", values.name) or "shell"
    language = language.strip().lower()
    if language == "shell":
        return program.make(Script, _text(program), **options)
    if language not in ("python", "java"):
        program.refuse(f'language="{language}" is not supported: write "shell" or "python"')
        return None
    if env:
        job.complain("<environment> is for programs; give this job <params>")
    if language == "java":
        reference: str | None = program.get("java_class", values.text, "")
        found = program.make(_standard, reference, options["params"])
        program.has("java_class_path")  # which only says where SOS finds the class
        if found is None:
            program.skip()
    else:
        reference = program.need("task", values.name)
        found = program.make(tasks.python_task, reference, program.origin.root)
    return program.make(_monitored, found, reference, monitors) if monitors else found


def _standard(java_class: str, params: dict[str, Any]) -> Any:
    if (found := standard_task(java_class, params)) is None:
        raise ValueError(
            f'language="java" is not supported, and the class "{java_class}" has no counterpart '
            'here; write "shell" or "python", or start Java with a <process>'
        )
    return found


def _monitored(task: Any, reference: str, monitors: Middleware) -> Any:
    if isinstance(task, Job):
        job = tasks.with_arguments(task, reference)  # which can go to a worker process
        return Job(Monitored(job.task, monitors), **tasks.rules_of(job))
    Job(task).call.check((), None)
    return Monitored(task, monitors)


def _surroundings(job: Element, spooler_id: str) -> dict[str | None, str]:
    settings = job.blueprint.settings
    return {
        "SCHEDULER_ID": spooler_id,
        "SCHEDULER_HOST": socket.gethostname(),
        "SCHEDULER_TCP_PORT": str(settings.tcp_port or 0),
        "SCHEDULER_UDP_PORT": str(settings.udp_port or 0),
        "SCHEDULER_CONFIGURATION_DIRECTORY": str(job.origin.root),
        "SCHEDULER_JOB_CONFIGURATION_DIRECTORY": str(job.origin.path.parent),
    }


def _text(script: Element) -> str:
    pieces = []
    for item in script.content("include"):
        if isinstance(item, str):
            pieces.append(item)
        elif found := item.included():
            pieces.append(found[1].decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n"))
    text = "".join(pieces)
    # Only an interpreter that minds indentation needs that of the XML removed.
    return (dedent(text) if text.lstrip().startswith("#!") else text).strip() + "\n"
