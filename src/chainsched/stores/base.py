"""The store protocols. Stores keep records and count places; every decision is the model's."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from chainsched.model.ledger import Codec, Ledger
from chainsched.model.queues import Claim, Subqueue, Window
from chainsched.model.records import (
    EntryState,
    FailureRecord,
    Member,
    OrderFilter,
    OrderWork,
    RunFilter,
    RunRecord,
    Work,
)
from chainsched.model.tallies import Tallies

if TYPE_CHECKING:
    from chainsched.stores.borrowed import Borrowed

PATIENCE = 5.0
"""Seconds that a call waits for the database before it raises."""
UNREADABLE = "unreadable"
"""The scope of the notes that describe the rows that are set aside."""

URGENT_FIRST = {"failed": 0, "suspended": 1, "cancelled": 2, "succeeded": 4}
"""Any other status comes third."""

T = TypeVar("T")
OrderCounts = dict[tuple[str | None, str], int]
Claimed = list[tuple[Claim, list[Work]]]


class StoreError(RuntimeError):
    """The store could not be opened, read or written.

    Nothing of the failed call was kept, unless the message says that it may have been.
    """


class Conflict(StoreError):
    """Another transaction came first. This one can be decided again."""


class Held(Conflict):
    """A transaction that is still open holds a row."""


class Unwritable(StoreError):
    """The database refuses a record for what is in it."""


class NoMember(StoreError):
    """The member that made the transaction has been taken over from."""


class InDoubt(StoreError):
    """The database went out of reach during a commit, which `finish` can try to complete."""

    finish: Callable[[], object]

    def resolve(self, deadline: float) -> None:
        """Try that until a time on the monotonic clock."""
        while time.monotonic() < deadline:
            with suppress(InDoubt):
                self.finish()
                return
            time.sleep(0.1)
        raise self


class Due(NamedTuple):
    works: list[int]
    entries: list[str]
    following: float | None
    """When more will be due."""


class StepLedger(Ledger, Protocol):
    """What the step needs besides, to take work."""

    @property
    def subqueues(self) -> Collection[Subqueue]:
        """Those that have work, as far as is known."""

    def heads(self) -> Mapping[Subqueue, int]:
        """Return the position of the first work in each of them."""

    def holders(self, resource: str) -> tuple[int, bool]:
        """Return how many hold the resource and whether exclusively, as far as is known."""

    def frees_at(self, resource: str) -> float:
        """Return the first time set for a release. That place counts until the next claim."""

    def keys(self, subqueue: Subqueue) -> Sequence[tuple[str, int]]:
        """Return the keys in a subqueue's window, each with the position of its first work."""

    def set_windows(self, windows: Mapping[Subqueue, Window]) -> None:
        """From the next transaction on. A subqueue that has none has `FIRST_WINDOW`."""

    def claim(
        self, claims: Sequence[Claim], free: dict[object, int], owner: str | None, now: float
    ) -> Claimed:
        """Be the last call of a transaction. The list is complete once that has committed."""

    def due(self, names: Collection[str], now: float, limit: int) -> Due:
        """Return the delayed work, and the stored entries of these names, whose time has come.

        For a short while no other member is given the same.
        """


class Queries(StepLedger, Protocol):
    """What only people ask."""

    def order_ids(self, wanted: OrderFilter, limit: int | None, offset: int) -> list[int]:
        """Return those of orders, but not of branches, newest first."""

    def order_counts(self, wanted: OrderFilter, most: int | None = None) -> OrderCounts:
        """Count them by state and status. A search may give up after so many."""

    def open_branches(self, parent: int) -> int: ...

    def branch_page(self, parent: int, limit: int | None, offset: int) -> list[OrderWork]:
        """Return an order's branches, in the order of URGENT_FIRST and then the oldest first."""

    def branch_counts(self, parent: int) -> dict[str, int]: ...

    def inner_orders(self, chain: str, limit: int) -> tuple[OrderCounts, list[OrderWork]]:
        """Count the unfinished branches that are in this chain, and return the oldest."""

    def backlog(self, subqueue: Subqueue, limit: int) -> tuple[int, list[Work]]:
        """Count a subqueue's work, and return the oldest."""

    def held_runs(self, name: str | None, limit: int) -> list[Work]:
        """Return some of the work, other than orders, that is delayed or blocked."""

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        """Return the entries whose folded id or name has `search`, in the order of their ids."""

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        """The same for those that have a next time, in the order of that."""

    def entry_count(self, search: str | None) -> int: ...

    def entries_by_name(self) -> dict[str, list[str]]:
        """Return the ids of each job's or chain's entries."""

    def stored_names(self) -> Collection[str]:
        """Return the names of the jobs and chains that stored entries wait for."""

    def steps(
        self, root: int | None, branch: int | None = None, last: int | None = None
    ) -> list[RunRecord]:
        """Return the last steps of an order, of a branch or of all, the first written first."""

    def history(
        self, runs: Sequence[RunFilter], steps: Sequence[RunFilter], limit: int | None, offset: int
    ) -> list[RunRecord]:
        """Return the runs and the steps that any of these match, the newest first."""

    def last_runs(self, entries: Sequence[str], limit: int) -> list[list[RunRecord]]:
        """Return those of each entry, the last written first."""

    def failures(self, name: str | None, limit: int | None, offset: int) -> list[FailureRecord]:
        """Return those that are open, the newest first."""

    def failure(self, work: int) -> FailureRecord | None: ...

    def failure_counts(self) -> dict[str, tuple[int, float]]:
        """Return for each name their number, and when the last ended."""

    def tallies(self, names: Collection[str], span: int, since: float) -> Tallies: ...

    def totals(self, span: int, since: float) -> dict[str, tuple[int, int]]:
        """Return each job's runs and failures."""

    def time(self) -> float:
        """Return the time that leases count in."""


class SharedLedger(Queries, Protocol):
    """What only a store with several members needs."""

    @property
    def revision(self) -> int:
        """Counts the changes to declared entries."""

    def look_again(self, has_survey: bool) -> bool:
        """After a member's commit: take in what came back with it, for `heads` and `holders`.

        Return whether another step is needed whatever those say.
        """

    def revised_entries(self, since: int) -> list[EntryState]: ...

    def entries_ahead(self, moment: float) -> list[EntryState]:
        """Return the stored entries that last fired after `moment`."""

    def save_member(self, member: Member) -> None: ...
    def delete_member(self, id: str) -> None: ...

    def is_connected(self, member: str) -> bool:
        """Whether the database can see that a process on another host is still there."""

    def running(self) -> list[Work]: ...

    def strays(self, known: Callable[[], Collection[int]]) -> list[Work]:
        """Return what this member has claimed and does not know of, as after a lost answer."""

    def orphans(self, limit: int) -> list[Work]:
        """Return the work whose owner or home is no member."""

    def requests(self, owner: str) -> list[Work]:
        """Return the member's running work that has a request, or is to be paused or resumed."""

    def loose_ends(self, limit: int) -> list[str]:
        """Return the `waits_for` of work that nothing holds back any longer."""

    def watch_for_ends(self, ids: Collection[int]) -> tuple[list[int], list[int]]:
        """Have the watchers told of their ends. Return those that are over or suspended, and
        those to ask about again, as a transaction holds them."""

    def prune(self, now: float) -> bool:
        """Drop some of what is past the store's retention, and say whether there is more."""


class News(NamedTuple):
    """What other processes have done."""

    work: bool = False
    """There may be work to claim."""
    wake: float | None = None
    """Something may fall due by then."""
    control: bool = False
    """A switch, an entry or a member has changed, or something is asked of running work."""
    ended: Collection[int] | None = ()
    """The awaited work that has ended; None if any may have."""


class Store(Codec, Protocol):
    """Where work, entries and history are kept. It opens on first use."""

    @property
    def is_shared(self) -> bool:
        """Whether it outlives the process, and other processes may use it too."""

    def open_transaction(self) -> Any:
        """Return a connection whose transaction a call is to join by itself, or None."""


class SharedStore(Store, Protocol):
    vendor: str
    lease: float
    keep: float | None
    is_serial: bool
    """Whether its transactions happen one after another."""

    def read(self, action: Callable[[SharedLedger], T], patience: float | None = None) -> T: ...

    def write(self, action: Callable[[SharedLedger], T], member: str | None = None) -> T:
        """Commit what the action has saved, on condition that `member` still is one.

        A member makes one such transaction at a time.
        """

    def write_within(self, connection: Any, action: Callable[[SharedLedger], T]) -> T:
        """Like `write`, as a part of the application's own transaction."""

    def insert_order(self, new: Callable[..., OrderWork]) -> tuple[OrderWork, bool]:
        """Add `new(id=...)` with one statement, unless its id exists; return either, and which."""

    def write_tallies(self) -> None:
        """Store the sums of the runs that this process has recorded since the last call."""

    def borrow(self, connection: Any) -> "Borrowed":
        """Raise TypeError unless this store can write through such a connection."""

    def beside(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a statement in the store's database, and do not open the store for it."""

    def watch(self, tell: Callable[[News], None], member: str | None) -> Callable[[], None]:
        """Call `tell` soon after another process has written, until the result is called."""

    def dedicated(self) -> AbstractContextManager[None]:
        """Within it, this thread never waits for a connection that the application's calls use."""

    def close(self) -> None:
        """Let idle connections go. The next use opens one again."""

    def problems(self) -> list[str]:
        """Say what threatens the store, such as a nearly full disk."""
