"""From a TARGET on the command line to a scheduler."""

import errno
import os
import re
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import chainsched
from chainsched import MemoryStore, Scheduler
from chainsched.cli.advice import in_options
from chainsched.cli.cron_folder import CronFolder, FolderCrontab, crontabs_in
from chainsched.cli.output import Mistake, plainly
from chainsched.support import is_dsn, near_miss, store_in_place, store_on_server

_OBJECT = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_SETTINGS = "DJANGO_SETTINGS_MODULE"

_TAKEN_BY = {
    "profile": ("configuration",),
    "dialect": ("crontab",),
    "store": ("crontab", "configuration", "module"),
    "timezone": ("crontab", "store"),
}


def kind_of(target: str) -> str:
    """Return "crontab", "configuration", "module" or "store"."""
    path = Path(target)
    if is_dsn(target):
        return "store"
    with plainly():
        if not (target and _exists(path)):
            if _OBJECT.fullmatch(target):
                return "module"
            beside = os.listdir(path.parent) if path.parent.is_dir() else []
            raise Mistake(f"{target}: no such file or folder{near_miss(path.name, beside)}")
        if path.is_dir():
            return "crontab" if path.absolute().name == "cron.d" else "configuration"
        if path.suffix.lower() in (".toml", ".xml"):
            return "configuration"
        if path.suffix == ".py":
            raise Mistake(f"{target}: name the scheduler in it, as in {path.stem}:scheduler")
        if not path.is_file():
            raise Mistake(f"{target} is neither a regular file nor a folder")
        with path.open("rb") as file:
            is_database = file.read(16) == b"SQLite format 3\0"
    return "store" if is_database or path.suffix in (".db", ".sqlite", ".sqlite3") else "crontab"


def _exists(path: Path) -> bool:
    """Since Python 3.14 `Path.exists` hides every error, such as a missing right."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    except OSError as error:
        if error.errno == errno.EINVAL:  # as Windows calls a name such as "app:scheduler"
            return False
        raise
    return True


def store_of(options: Namespace) -> Any:
    """Return the store that `--store` names, if any. It is not opened yet."""
    with in_options(), plainly():
        return None if options.store is None else store_named(options.store)


def load(target: str, options: Namespace, swap: Callable[[Any], Any]) -> Scheduler:
    """Return the target's scheduler, on the store that `swap` gives for its own, or for None.

    Of a store, that is one which only looks at it.
    """
    kind = kind_of(target)
    for name, kinds in _TAKEN_BY.items():
        if getattr(options, name, None) is not None and kind not in kinds:
            raise Mistake(f"--{name} is for a {' or a '.join(kinds)}, and {target} is a {kind}")
    if kind == "store":
        with plainly():
            return Scheduler(store=_existing(store_named(target)), timezone=options.timezone)
    if kind == "crontab":
        with in_options():
            return _crontabs(Path(target), options, swap(None))
    if sys.path[0] not in ("", os.getcwd()):  # as with `python -m`, for modules and their tasks
        sys.path.insert(0, os.getcwd())
    if kind == "module":
        with store_in_place(swap):
            return _imported(target)
    from chainsched import config

    with plainly():
        return config.load(
            target,
            profile=options.profile,
            store=swap(None),
            strict=getattr(options, "strict", False),
        )


@contextmanager
def rehearsal(target: str, options: Namespace) -> Iterator[tuple[Scheduler, Any]]:
    """Yield the target's scheduler, and its real store, to which loading has not written."""
    given = store_of(options)
    reals: dict[object, object] = {}

    def stand_in(own: Any) -> Any:
        if (real := given or own) is None or isinstance(real, MemoryStore):
            return real
        folder = stack.enter_context(TemporaryDirectory(prefix="chainsched-"))
        store = stack.enter_context(closing(chainsched.SQLiteStore(Path(folder, "rehearsal.db"))))
        reals[store] = real
        return store

    with ExitStack() as stack:
        if (module := target.partition(":")[0]) not in sys.modules:
            stack.callback(sys.modules.pop, module, None)  # its scheduler is of no further use
        scheduler = load(target, options, stand_in)
        if scheduler.is_started:
            scheduler.stop()
            guard = '`if __name__ == "__main__":`'
            raise Mistake(f"{target} starts on import; start it under {guard}")
        yield scheduler, reals.get(scheduler.store, scheduler.store)


def viewer(options: Namespace) -> Scheduler:
    """Open the target's store, without writing the target's own entries to it."""
    target, kind = options.target, kind_of(options.target)
    if kind == "store":
        return load(target, options, lambda own: own)
    if kind == "crontab":  # which defines no jobs and no chains
        with plainly():
            return _viewer(target, Scheduler(timezone=options.timezone), store_of(options), None)
    source = Namespace(profile=options.profile, store=options.store)
    with rehearsal(target, source) as (defined, store):
        return _viewer(target, defined, store, options.timezone)


def _viewer(target: str, defined: Scheduler, store: Any, zone: str | None) -> Scheduler:
    if store is None or isinstance(store, MemoryStore):
        raise Mistake(
            f"the store of {target} is in memory, where no other process can see it; "
            'run it with "--store jobs.db", and give that option here too'
        )
    with plainly():
        viewer = Scheduler(
            store=_existing(store),
            timezone=zone or defined.timezone,
            dialect=defined.dialect,
            holidays=defined.holidays,
        )
        viewer.register(*defined.jobs.values(), *defined.chains.values())
    return viewer


def store_named(name: str) -> Any:
    if name == "memory":
        return MemoryStore()
    if is_dsn(name) or "://" in name:
        return store_on_server(name)
    return chainsched.SQLiteStore(name)


def _existing(store: Any) -> Any:
    if not store.exists():
        raise Mistake(
            f"{store!r} holds no chainsched store yet; a scheduler's first start makes it"
        )
    return store


def _crontabs(path: Path, options: Namespace, store: Any) -> Scheduler:
    with plainly():
        scheduler = Scheduler(timezone=options.timezone, store=store)
        if not path.is_dir():
            scheduler.schedule_file(path, dialect=options.dialect)
            return scheduler
        files = crontabs_in(path)
    problems: list[object] = []
    for file in files:
        try:
            with plainly():
                crontab = FolderCrontab(file, dialect=options.dialect)
                scheduler.add_collector(crontab, crontab.load())
        except Mistake as mistake:
            problems += mistake.args
    if problems:
        raise Mistake(*problems)
    scheduler.add_collector(CronFolder(scheduler, path, options.dialect))
    return scheduler


def _imported(target: str) -> Scheduler:
    module, name = target.split(":")
    try:
        _set_up_django()
        found: object = reduce(getattr, name.split("."), import_module(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        # The last line at a module's top level is the user's, however deep the error began.
        places = [f"{it.filename}:{it.lineno}" for it in frames if it.name == "<module>"]
        problem = f"{[target, *places][-1]}: {type(error).__name__}: {error}"
        if type(error).__module__ == "django.core.exceptions" and not os.environ.get(_SETTINGS):
            problem += f"; for a Django project, set {_SETTINGS} as its manage.py does"
        raise Mistake(problem) from error
    if not isinstance(found, Scheduler):
        raise Mistake(f"{target} is a {type(found).__name__}, not a Scheduler")
    return found


def _set_up_django() -> None:
    """No model can be imported before that."""
    if os.environ.get(_SETTINGS) and find_spec("django"):
        import_module("django").setup()
