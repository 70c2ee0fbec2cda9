"""`<process>` and `<script>`: a job's task."""

import re
import sys
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from typing import Any

from chainsched import ProcessTask, TaskContext
from chainsched.config import tasks, values
from chainsched.config.sos.element import Element, template


class Process(tasks.Command):
    """A program that sees its variables as it would under SOS JobScheduler."""

    def __init__(self, command: list[str], *, job: str, **options: Any) -> None:
        super().__init__(command, **options)
        self.job = job

    def environment(self, context: TaskContext) -> dict[str, str]:
        env = super().environment(context)
        env["SCHEDULER_JOB_NAME"] = self.job.rpartition("/")[2]
        env["SCHEDULER_JOB_CHAIN"] = env["SCHEDULER_JOB_CHAIN"].rpartition("/")[2]
        # Each firing of a standing order is an order of its own, named CHAIN,ID@NUMBER.
        if standing := re.fullmatch(r"[^,]+,(.+)@\d+", env["SCHEDULER_ORDER_ID"]):
            env["SCHEDULER_ORDER_ID"] = standing[1]
        return env

    def unset(self, name: str) -> str:
        return ""


class Script(Process):
    """Runs its text from a file, so that its size is free and its standard input is its own."""

    def __init__(self, text: str, **options: Any) -> None:
        first = text.partition("\n")[0]
        shell = ["cmd", "/c"] if sys.platform == "win32" else ["/bin/sh"]
        super().__init__(first[2:].split(maxsplit=1) if first[:2] == "#!" else shell, **options)
        self.text = text

    def task_label(self) -> str:
        return f"the script of {self.job}"

    def execute(self, context: TaskContext) -> None:
        with TemporaryDirectory(prefix="chainsched-") as folder:
            path = Path(folder, "script.cmd" if sys.platform == "win32" else "script")
            path.write_text(self.text, "utf-8", "surrogateescape")
            run = copy(self)
            run.command = (*self.command, str(path))
            ProcessTask.execute(run, context)


def task(job: Element, program: Element | None, name: str) -> Any:
    owners = [job, program] if program and program.tag == "process" else [job]
    variables = [it for owner in owners for it in owner.within("environment", "variable")]
    env = {it.need("name", values.name): it.get("value", it.expanded, "") for it in variables}
    env.pop(None, None)
    if program is None:
        job.complain("it needs a <script> or a <process>")
        return None
    if program.tag == "process":
        file = program.need("file", lambda file: template(values.name(file)))
        words = program.get("param", lambda line: tasks.words(template(line).strip())) or []
        log_file = program.get("log_file", lambda file: program.path(file) if file else None)
        return program.make(Process, [file, *words], job=name, env=env, log_file=log_file)

    language = (program.need("language", values.name) or "shell").strip().lower()
    if language == "shell":
        return program.make(Script, _text(program), job=name, env=env)
    if language != "python":
        program.refuse(f'language="{language}" is not supported: write "shell" or "python"')
        return None
    if env:
        job.complain("<environment> is for programs; give a Python task <params>")
    return program.make(tasks.python_task, program.need("task", values.name), program.origin.root)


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
