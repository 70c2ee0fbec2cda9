"""Looking at something outside again and again, off the launcher thread."""

from attrs import Factory, define

from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.events import Events
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.transactions import Transactions


@define(eq=False, repr=False)
class PollerHost:
    """What every poller works with."""

    catalog: Catalog
    pulse: Pulse
    transactions: Transactions
    events: Events
    timers: Timers
    dormant: dict["Poller", None] = Factory(dict)
    """In a simulation: the pollers that rest until a task or the test has done something."""

    def rouse(self) -> None:
        while self.dormant:
            poller, _ = self.dormant.popitem()
            self.timers.after(poller.interval, poller.soon)


class Poller:
    """Looks every `interval`. What goes wrong is reported once, and it keeps looking."""

    def __init__(self, host: PollerHost, what: str, interval: float) -> None:
        self.host = host
        self.what = what
        self.interval = interval
        self.is_closed = False

    def look(self) -> None:
        raise NotImplementedError

    @property
    def is_quiet(self) -> bool:
        """Whether another look is pointless until something outside has changed."""
        raise NotImplementedError

    def soon(self) -> None:
        self.host.events.callbacks.post(self, self._poll)

    def open(self) -> None:
        self.soon()

    def hand_over(self) -> None:
        """After it is closed for good: let another member take its place."""

    def close(self) -> None:
        self.is_closed = True
        self.host.timers.after(None, self.soon)
        self.host.events.recovered(self)

    def _poll(self) -> None:
        host = self.host
        if self.is_closed:
            return
        try:
            self.look()
        except BaseException as error:
            host.events.trouble(self, self.what, error)
        else:
            host.events.recovered(self)
        # A simulated month would otherwise spend its time on a million looks at the same file.
        if host.catalog.clock.is_virtual and self.is_quiet:
            host.dormant[self] = None
        elif not self.is_closed:
            host.timers.after(self.interval, self.soon)


class Pollers:
    """Those that are at work, by their source. The lock guards them."""

    def __init__(self, host: PollerHost) -> None:
        self.host = host
        self.by_source: dict[object, Poller] = {}

    def put(self, source: object, poller: Poller | None) -> Poller | None:
        with self.host.catalog.lock:
            if old := self.by_source.pop(source, None):
                old.close()
                self.host.events.callbacks.post(old, old.hand_over)
            if poller is None or not self.host.pulse.is_active:
                return None
            self.by_source[source] = poller
            poller.open()
            return poller

    def close(self) -> None:
        while self.by_source:
            self.by_source.popitem()[1].close()
