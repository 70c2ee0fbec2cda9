"""The person at the command line: who that is, what they ask for, and what they agree to."""

import os
import sys
from argparse import Namespace
from typing import Any, Self

from chainsched import Scheduler
from chainsched.cli import targets
from chainsched.cli.output import Mistake, remark, show
from chainsched.operations import Data, NotFound, Operations
from chainsched.operations.exact import read_json
from chainsched.support import folded

SUGGESTED = 6


class Operator(Operations):
    def __init__(self, scheduler: Scheduler, options: Namespace) -> None:
        super().__init__(scheduler, "all", who=user(), via="command line")
        self._options = options

    @classmethod
    def of(cls, options: Namespace) -> Self:
        return cls(targets.viewer(options), options)

    def _params(self, params: Data | None, known: Data | None = None) -> Data | None:
        return params  # whoever can open the store can write anything there

    def act(self, action: str, /, **arguments: Any) -> Data:
        result: Data = self.call(action, {**arguments, "reason": self._options.reason})
        return result

    def report(self, action: str, /, **arguments: Any) -> Data:
        """Act, and print what has come of it."""
        result = self.act(action, **arguments)
        show(self._options, result, lambda _: [result["message"]])
        return result

    def entry_id(self, word: str, what: str = "entry") -> str:
        """A crontab's ids are whole commands, so a part will do if no other id has it."""
        try:
            self.explain(word)  # which also knows entries that have left only their history
        except NotFound:
            # The search also finds entries by their jobs.
            ids = [entry.id for entry in self._scheduler.find_entries(word, limit=None)]
        else:
            return word
        found = [id for id in ids if word in id] or [id for id in ids if folded(word) in folded(id)]
        if not found:
            raise Mistake(f'there is no {what} "{word}"; see "chainsched entries list"')
        if len(found) > 1:
            raise Mistake(f'"{word}" is part of several ids, such as:', *found[:SUGGESTED])
        return found[0]


def user() -> str:
    """Under sudo, whoever has called that."""
    if name := os.environ.get("SUDO_USER"):
        return name
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name  # as $USER can outlast a change of user
    except KeyError:  # in a container
        return f"uid {os.getuid()}"


def confirm(options: Namespace, what: str, *, scripts_may: bool = False) -> None:
    """Say what will happen, and return only if that is wanted."""
    remark(what)
    if options.yes:
        return
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Mistake("nothing was changed")
    elif not scripts_may:
        raise Mistake("nothing was changed, as there is no terminal to ask on; give --yes")


def picked(options: Namespace, names: str) -> Data:
    return {name: getattr(options, name) for name in names.split()}


def json_of(options: Namespace, name: str) -> Any:
    text = getattr(options, name)
    return None if text is None else read_json(text, f"--{name}")


def params_of(options: Namespace) -> Data | None:
    params = {} if options.params is None else json_of(options, "params")
    if not isinstance(params, dict):
        raise Mistake("""--params must be an object, as in '{"size": 3}'""")
    return params | dict(options.param) or None
