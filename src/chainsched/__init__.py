"""An embeddable scheduler with job chains, calendars and a virtual clock."""

from importlib import import_module
from typing import TYPE_CHECKING

from chainsched.chains.chain import JobChain
from chainsched.chains.nodes import End, FileOrderSource, FileSink, Fork, Goto, Node
from chainsched.clock import Clock
from chainsched.collectors.base import TaskCollector, TaskTable
from chainsched.collectors.directory import DirectoryChanged
from chainsched.collectors.memory import MemoryTaskCollector
from chainsched.engine.health import Health, LiveRun, Member
from chainsched.engine.order import Order
from chainsched.engine.views import Entry, Run
from chainsched.listeners import SchedulerListener, TaskExecutorListener
from chainsched.payloads import PayloadError
from chainsched.scheduler import Scheduler
from chainsched.services.base import SchedulingService
from chainsched.services.manual import ManualService
from chainsched.services.threads import ThreadPoolService
from chainsched.stores.base import StoreError
from chainsched.stores.memory import MemoryStore
from chainsched.tasks.context import TaskContext
from chainsched.tasks.errors import ProcessFailed, RunError, Setback, Skip, TaskStopped, TaskTimeout
from chainsched.tasks.executor import TaskExecutor
from chainsched.tasks.exits import Start
from chainsched.tasks.job import Job
from chainsched.tasks.locks import Lock
from chainsched.tasks.retry import Retry
from chainsched.tasks.task import Task
from chainsched.triggers.base import Timetable, Trigger
from chainsched.triggers.convert import as_timetable
from chainsched.triggers.foreign import TriggerFacts
from chainsched.triggers.pattern import InvalidPatternError, Predictor, SchedulingPattern
from chainsched.triggers.simple import At, Every

# Loaded on first use, so that a program pays only for what it needs.
_LAZY = {
    "CrontabError": "collectors.crontab",
    "ExecutorService": "services.executor",
    "FileTaskCollector": "collectors.file",
    "Holidays": "triggers.holidays",
    "Period": "triggers.period",
    "PostgresStore": "stores.postgres",
    "ProcessService": "services.processes",
    "ProcessTask": "tasks.process",
    "RRule": "triggers.rrule",
    "RunTime": "triggers.run_time",
    "SQLiteStore": "stores.sqlite",
    "Window": "triggers.window",
}

if TYPE_CHECKING:
    from chainsched.collectors.crontab import CrontabError
    from chainsched.collectors.file import FileTaskCollector
    from chainsched.services.executor import ExecutorService
    from chainsched.services.processes import ProcessService
    from chainsched.stores.postgres import PostgresStore as PostgresStore
    from chainsched.stores.sqlite import SQLiteStore
    from chainsched.tasks.process import ProcessTask
    from chainsched.triggers.holidays import Holidays
    from chainsched.triggers.period import Period
    from chainsched.triggers.rrule import RRule
    from chainsched.triggers.run_time import RunTime
    from chainsched.triggers.window import Window
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'chainsched' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"chainsched.{_LAZY[name]}"), name)
        return value


# Without PostgresStore, or `import *` would need its extra.
__all__ = [
    "At",
    "Clock",
    "CrontabError",
    "DirectoryChanged",
    "End",
    "Entry",
    "Every",
    "ExecutorService",
    "FileOrderSource",
    "FileSink",
    "FileTaskCollector",
    "Fork",
    "Goto",
    "Health",
    "Holidays",
    "InvalidPatternError",
    "Job",
    "JobChain",
    "LiveRun",
    "Lock",
    "ManualService",
    "Member",
    "MemoryStore",
    "MemoryTaskCollector",
    "Node",
    "Order",
    "PayloadError",
    "Period",
    "Predictor",
    "ProcessFailed",
    "ProcessService",
    "ProcessTask",
    "RRule",
    "Retry",
    "Run",
    "RunError",
    "RunTime",
    "SQLiteStore",
    "Scheduler",
    "SchedulerListener",
    "SchedulingPattern",
    "SchedulingService",
    "Setback",
    "Skip",
    "Start",
    "StoreError",
    "Task",
    "TaskCollector",
    "TaskContext",
    "TaskExecutor",
    "TaskExecutorListener",
    "TaskStopped",
    "TaskTable",
    "TaskTimeout",
    "ThreadPoolService",
    "Timetable",
    "Trigger",
    "TriggerFacts",
    "Window",
    "as_timetable",
]
