"""An embeddable scheduler with job chains, calendars and a virtual clock."""

from importlib import import_module

# Each name is loaded on first use, so that a program pays only for what it needs.
# Type checkers read the same list from __init__.pyi.
_MODULES = {
    "audit": "Audit",
    "backups": "backup_store copy_store",
    "chains.chain": "JobChain",
    "chains.nodes": "End FileOrderSource FileSink Fork Goto Node",
    "chains.wait": "Wait",
    "clock": "Clock",
    "collectors.base": "TaskCollector TaskTable",
    "collectors.crontab": "CrontabError",
    "collectors.directory": "DirectoryChanged",
    "collectors.file": "FileTaskCollector",
    "collectors.memory": "MemoryTaskCollector",
    "engine.inspect.health": "Health LiveRun Member",
    "engine.order": "Order",
    "engine.batch": "Batch",
    "engine.views": "Action Backlog Entry Failure Forecast Load Preview Run Usage WaitingRun",
    "history": "History",
    "listeners": "SchedulerListener TaskExecutorListener",
    "orders": "Orders",
    "payloads": "PayloadError",
    "scheduler": "Scheduler",
    "services.base": "SchedulingService",
    "services.executor": "ExecutorService",
    "services.manual": "ManualService",
    "services.processes": "ProcessService",
    "services.threads": "ThreadPoolService",
    "services.worker_handle": "WorkerDied",
    "stores.base": "StoreError",
    "stores.memory.store": "MemoryStore",
    "stores.sql.dialects.mysql.store": "MySQLStore",
    "stores.sql.dialects.postgres.store": "PostgresStore",
    "stores.sql.dialects.sqlite.store": "SQLiteStore",
    "tasks.bound": "BoundJob",
    "tasks.context": "TaskContext current_context",
    "tasks.errors": (
        "ProcessFailed Reject RunError RunInterrupted Setback Skip TaskStopped TaskTimeout"
    ),
    "tasks.executor": "TaskExecutor",
    "tasks.exits": "Start",
    "tasks.job": "Job",
    "tasks.limits": "Limit Rate",
    "tasks.locks": "Lock",
    "tasks.log": "RunLogHandler",
    "tasks.middleware": "Middleware",
    "tasks.process": "ProcessTask",
    "tasks.retry": "Retry",
    "tasks.task": "Task",
    "triggers.base": "Timetable Trigger",
    "triggers.convert": "as_timetable",
    "triggers.foreign": "TriggerFacts",
    "triggers.holidays": "Holidays",
    "triggers.pattern": "InvalidPatternError Predictor SchedulingPattern",
    "triggers.period": "Period",
    "triggers.rrule": "RRule",
    "triggers.run_time": "RunTime",
    "triggers.simple": "At Every",
    "triggers.window": "Window",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES.keys() - {"MySQLStore", "PostgresStore"})  # which need their extras


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'chainsched' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"chainsched.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
