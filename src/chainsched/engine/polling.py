"""Looking at something outside again and again, off the launcher thread."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainsched.engine.core import Engine


class Poller:
    """Looks every `interval`. What goes wrong is reported once, and it keeps looking."""

    def __init__(self, engine: "Engine", what: str, interval: float) -> None:
        self.engine = engine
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
        self.engine.events.chores.post(self, self)

    def close(self) -> None:
        self.is_closed = True
        self.engine.after(None, self)
        self.engine.events.recovered(self)

    def __call__(self) -> None:
        engine = self.engine
        if self.is_closed:
            return
        try:
            self.look()
        except BaseException as error:
            engine.events.trouble(self, self.what, error)
        else:
            engine.events.recovered(self)
        # A simulated month would otherwise spend its time on a million looks at the same file.
        if engine.clock.is_virtual and self.is_quiet:
            engine.dormant[self] = None
        elif not self.is_closed:
            engine.after(self.interval, self)
