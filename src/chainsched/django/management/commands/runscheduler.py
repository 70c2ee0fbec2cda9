# mypy: disable-error-code="import-untyped, misc"
"""`manage.py runscheduler`."""

import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections
from django.utils import autoreload

from chainsched import StoreError
from chainsched.django.project import scheduler
from chainsched.support import seconds

POLL = 0.5


class Command(BaseCommand):
    help = "Run the project's jobs and tasks, until TERM or Ctrl-C."
    _has_command_line = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--grace", type=float, default=7, help="seconds for runs to end at a stop (7)")
        add("--queue", action="append", help="of Django's tasks, run only this queue's")
        reloading = "start again when the code changes; the default with DEBUG"
        add("--reload", action="store_true", default=None, help=reloading)
        add("--noreload", action="store_false", default=None, dest="reload", help="never do that")

    def run_from_argv(self, argv: list[str]) -> None:
        self._has_command_line = True
        super().run_from_argv(argv)

    def handle(
        self, *, grace: float, queue: list[str] | None, reload: bool | None, **_: Any
    ) -> None:
        try:
            seconds(grace, "--grace")
            if queue:
                from chainsched.django.backend import serve_only

                serve_only(queue)
        except (ImportError, ValueError) as error:
            raise CommandError(error) from error
        connections.close_all()  # those of the checks, which would idle for good
        # After `call_command`, starting the program again would repeat whatever else it does.
        if self._has_command_line and (settings.DEBUG if reload is None else reload):
            with suppress(KeyboardInterrupt):
                self._supervise()
            return
        self._say(f"Running the scheduler on {scheduler.store!r}.")
        try:
            scheduler.run_forever(grace=grace)
        except StoreError as error:
            raise CommandError(error) from error
        self._say("Stopped.")

    def _supervise(self) -> None:
        """Django's own reloader would kill the scheduler on TERM, and end at a syntax error."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            before, has_ended = _sources(), False
            child = subprocess.Popen([*autoreload.get_child_arguments(), "--noreload"])
            try:
                while _sources() == before:
                    if not has_ended and (has_ended := child.poll() is not None):
                        self._say("The scheduler has ended; waiting for a change to the code.")
                    time.sleep(POLL)
            except KeyboardInterrupt:
                if sys.platform == "win32":  # where it has had the Ctrl-C, and `terminate` kills
                    child.wait()
                raise
            finally:
                child.terminate()
                child.wait()
            self._say("The code has changed; starting again.")

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _sources() -> dict[Path, int]:
    """Return when each was changed: what is imported, and all code of the project's own apps."""
    files = set(autoreload.iter_all_python_module_files())
    for app in apps.get_app_configs():
        if not {"site-packages", "dist-packages"} & set((folder := Path(app.path)).parts):
            files.update(folder.rglob("*.py"))
    times = {}
    for file in files:
        with suppress(OSError):
            times[file] = file.stat().st_mtime_ns
    return times
