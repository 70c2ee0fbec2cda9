"""A collector whose table the application edits."""

import threading
from itertools import count
from typing import Any, Unpack

from chainsched.chains.chain import JobChain
from chainsched.collectors.base import TaskCollector, TaskTable
from chainsched.tasks.job import Job
from chainsched.tasks.task import Call
from chainsched.triggers.convert import as_timetable
from chainsched.types import Dialect, EntryOptions


class MemoryTaskCollector(TaskCollector):
    """Rows can be added and removed from any thread; schedulers follow at once."""

    is_quiet = True

    def __init__(self, *, dialect: Dialect = "cron4j") -> None:
        self._dialect: Dialect = dialect
        self._rows: dict[str, tuple[Any, Any, dict[str, Any]]] = {}
        self._numbers = count(1)
        self._lock = threading.Lock()

    def add(
        self, trigger: Any, task: Any, *, id: str | None = None, **options: Unpack[EntryOptions]
    ) -> str:
        """Add or replace a row, and return its key. It takes what `Scheduler.schedule` takes."""
        if isinstance(trigger, str):
            trigger = as_timetable(trigger, self._dialect)
        if not isinstance(task, str | Job | JobChain):
            Call(task).check(options.get("args", ()), options.get("kwargs"))
        with self._lock:
            key = id or str(next(self._numbers))
            self._rows[key] = (trigger, task, {"id": id, "formerly": [key], **options})
        self.signal_change()
        return key

    def remove(self, key: str) -> None:
        """Remove the row that `add` gave this key, or raise KeyError."""
        with self._lock:
            del self._rows[key]
        self.signal_change()

    def get_tasks(self) -> TaskTable:
        table = TaskTable()
        with self._lock:
            for trigger, task, options in self._rows.values():
                table.add(trigger, task, **options)
        return table
