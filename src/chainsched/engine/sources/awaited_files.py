"""Looking for the files that orders wait for. Each member does, as not all may see a file."""

import os
import stat
from contextlib import suppress

from chainsched.collectors.directory import file_identity
from chainsched.collectors.writers import being_written
from chainsched.engine.sources.polling import Poller, PollerHost
from chainsched.model import waits

PER_LOOK = 500
"""It bounds what an idle look costs, however many files are waited for."""


class AwaitedFiles(Poller):
    def __init__(self, host: PollerHost) -> None:
        super().__init__(host, "looking for the files that orders wait for failed", 1)
        self._after = ""
        self._settling: dict[str, tuple[str, float]] = {}
        """By line: the file's identity, and when that was first seen."""

    @property
    def is_quiet(self) -> bool:
        return not (self._settling or self._after)

    def look(self) -> None:
        transactions, now = self.host.transactions, self.host.catalog.clock.monotonic()
        lines = transactions.read(lambda ledger: ledger.lines(waits.FILES, self._after, PER_LOOK))
        self._after = lines[-1] if len(lines) == PER_LOOK else ""
        known, self._settling, still = self._settling, {}, {}
        for line in dict.fromkeys([*lines, *known]):
            settle, _, path = line.removeprefix(waits.FILES).partition("\t")
            if identity := _identity(path):
                seen, since = known.get(line, ("", now))
                self._settling[line] = _, since = identity, since if seen == identity else now
                if now - since >= float(settle):
                    still[line] = os.path.split(path)
        for folder in {folder for folder, _ in still.values()}:
            names = {line: name for line, (its, name) in still.items() if its == folder}
            held = being_written(folder, set(names.values()))
            for line in (line for line, name in names.items() if name not in held):
                while transactions.write(waits.file_settled, line):
                    pass
                del self._settling[line]


def _identity(path: str) -> str | None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return file_identity(status)
    return None
