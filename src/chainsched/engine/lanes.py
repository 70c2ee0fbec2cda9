"""A service together with what this engine has given it."""

from typing import TYPE_CHECKING

from chainsched.services.base import SchedulingService
from chainsched.services.loop import LoopService
from chainsched.services.manual import ManualService

if TYPE_CHECKING:
    from chainsched.engine.execution import Execution


class Lane:
    __slots__ = (
        "busy",
        "invoke",
        "is_loop",
        "is_manual",
        "key",
        "queues",
        "service",
        "unstarted",
    )

    def __init__(self, key: object, service: SchedulingService, queues: set[str]) -> None:
        self.key = key
        self.service = service
        self.queues = queues
        self.is_loop = isinstance(service, LoopService)
        self.is_manual = isinstance(service, ManualService)
        self.invoke = getattr(service, "invoke", None)
        self.busy: set[Execution] = set()
        """The runs that count against the service's capacity."""
        self.unstarted: set[Execution] = set()

    def start(self) -> None:
        if start := getattr(self.service, "start", None):
            start()
