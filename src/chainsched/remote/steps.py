"""A command that takes several operations is one action in the audit trail."""

from collections.abc import Callable

from chainsched import Scheduler
from chainsched.audit import Recording, Thing
from chainsched.operations import Data, Operations
from chainsched.operations.base import About
from chainsched.types import Level


class Steps(Operations):
    """Its actions add what they have changed to a recording, and have no records of their own."""

    def __init__(self, scheduler: Scheduler, level: Level, recording: Recording) -> None:
        super().__init__(scheduler, level)
        self.recording = recording
        recording.changed, recording.result = False, "Nothing was changed."

    def helper(self) -> "Steps":
        """For steps that the sender has not asked for, and that would only confuse the record."""
        return Steps(self._scheduler, self.level, Recording())

    def note(self, change: str, *things: Thing) -> None:
        recording = self.recording
        recording.result = f"{recording.result} {change}" if recording.changed else change
        recording.changed = True
        recording.things += things

    def _audited(self, name: str, about: About, values: Data, act: Callable[[], Data]) -> Data:
        data, (kind, *names) = act(), about
        things = data.pop("_things", ())
        if data["changed"]:
            self.note(data["message"], [kind, *(values[it] for it in names)], *things)
        return data
