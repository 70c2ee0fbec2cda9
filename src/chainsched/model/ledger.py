"""What a transition may ask of a store."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from chainsched.model.records import (
    EntryState,
    FailureRecord,
    JournalRecord,
    Member,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
)
from chainsched.tasks.locks import Need


class Ledger(Protocol):
    """One transaction. Within it a record is one object, however it was found: change it, then
    `save` it.

    Transactions may overlap. One that saves a record, or has read a note, that another has changed
    meanwhile is decided again. What it has only read may be out of date by its commit.
    """

    @property
    def marks(self) -> Mapping[str, Any]:
        """The notes of scope "": the few switches that every decision looks at."""

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
        forks: Iterable[int] = (),
        lines: Iterable[str] = (),
    ) -> None:
        """Hint that these are about to be read, so that one message can fetch them all."""

    # Work

    def work(self, id: int) -> Work | None: ...
    def save(self, work: Work) -> None: ...
    def delete(self, work: Work) -> None: ...

    def move(self, work: Work, entry: str) -> None:
        """Save unfinished work as that of another entry."""

    def release(self, work: Work, need: Need, at: float | None = None) -> None:
        """Free the place, now or at that time."""

    def move_releases(self, by: float) -> None:
        """Move all such times."""

    def waiting_for(self, what: str, limit: int, after: int = 0) -> list[Work]:
        """Return the work with higher ids that `what` blocks, or that WINDOW_CLOSED delays."""

    def delayed(self, after: int, limit: int) -> list[Work]:
        """Return work that waits for a time, with higher ids, in their order."""

    def awaiting(self, queue: str, after: int, limit: int) -> list[Work]:
        """The same for the orders that wait at a `Wait`. A store in memory returns all of them."""

    def lines(self, prefix: str, after: str, limit: int) -> list[str]:
        """Return in order each `waits_for` of the orders at a `Wait` that begins like that."""

    def active(self, entry: str) -> int:
        """Count the entry's unfinished work."""

    def unfinished(self, entry: str, limit: int | None = None) -> list[Work]:
        """Return that work, the oldest first."""

    def with_key(self, key: str) -> Work | None:
        """Return the work that has this `unique`, and has not let go of it."""

    def let_go_of_key(self, work: Work) -> None: ...

    # Orders

    def order(self, chain: str, key: str) -> OrderWork | None: ...

    def branches(self, parent: int, after: int = 0, limit: int | None = None) -> list[OrderWork]:
        """Return an order's branches with higher ids, the oldest first."""

    def has_open_branch(self, parent: int) -> bool: ...

    def first_branch(self, parent: int, status: str) -> OrderWork | None: ...

    def branch_payloads(self, parent: int, most: int) -> list[Any] | None:
        """Return them in order, or None without reading them if they exceed so many characters."""

    def drop_branches(self, parent: int) -> None: ...

    def shelve_branches(self, parent: int) -> bool:
        """File finished branches under `-parent`, if that can be done. The same call undoes it.

        Only later transactions find them there.
        """

    # Entries

    def entry(self, id: str) -> EntryState | None: ...

    def save_entry(self, state: EntryState, *, revised: bool = False) -> None:
        """With `revised`, the members that declare it come to hear of the change."""

    def delete_entry(self, id: str) -> bool:
        """Return whether there was one."""

    def set_absent(self, state: EntryState, now: float) -> None:
        """Keep, for as long as history, the state of an entry that has gone and may return."""

    def take_absent(self, id: str) -> EntryState | None:
        """Return such a state, and keep it no longer."""

    # History

    def record(self, run: RunRecord) -> None: ...

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        """Return records other than steps, the last written or, in a range, the last due first."""

    def forgotten_before(self) -> float:
        """Return the time before which runs may have been dropped for their number."""

    def rename_history(self, old: EntryState, id: str, name: str) -> None:
        """Give an entry's runs another entry's id and name."""

    def open_failure(self, failure: FailureRecord) -> None:
        """Keep it for as long as history, or until it is closed or a recorded success mends it."""

    def close_failures(self, works: Collection[int]) -> None: ...

    def file(self, topics: Iterable[str], record: JournalRecord) -> None: ...
    def unfile(self, topics: Iterable[str], id: int) -> None: ...

    def journal(
        self, topic: str, since: float, limit: int | None, offset: int = 0
    ) -> list[JournalRecord]:
        """Return what was committed under the topic, from that time on, the newest first."""

    def members(self) -> list[Member]: ...

    # Notes

    def notes(self, scope: str) -> dict[str, Any]: ...
    def noted(self, scope: str, key: str) -> Any: ...

    def note(self, scope: str, key: str, value: Any) -> None:
        """Keep JSON data under a key; None removes it."""


class Codec(Protocol):
    @property
    def copy(self) -> bool:
        """Whether it keeps JSON, and not the objects themselves."""

    def new_id(self) -> int:
        """Return a number for new work, higher than any that this process got before."""

    def dump(self, value: Any, what: str = "payload") -> Any:
        """Encode a payload or parameters."""

    def load(self, encoded: Any, /) -> Any: ...


def is_member(ledger: Ledger, id: str | None) -> bool:
    return any(member.id == id for member in ledger.members())
