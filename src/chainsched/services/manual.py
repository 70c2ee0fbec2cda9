"""The service that borrows the host's threads."""

from chainsched.services.threads import ThreadPoolService


class ManualService(ThreadPoolService):
    """User code runs only on threads that the host lends, with `run_pending()` or `order.run()`.

    With `active_timers`, one timer thread also runs the work whose time or delay has come.
    """

    def __init__(self, active_timers: bool = False) -> None:
        super().__init__(max_workers=1)
        self.active_timers = active_timers

    def start(self) -> None:
        if self.active_timers:
            super().start()

    def free_capacity(self, busy: int, /) -> int:
        return super().free_capacity(busy) if self.active_timers else 0

    def __repr__(self) -> str:
        return f"ManualService(active_timers={self.active_timers})"
