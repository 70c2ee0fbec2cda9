"""The store protocol. Stores are dumb: every decision is the engine's, made inside a ledger."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol

from chainsched.stores.records import EntryState, Member, OrderWork, RunFilter, RunRecord, Work
from chainsched.tasks.locks import Need

ROWS_LOST = "rows lost"
"""A mark that a store sets when it has set work aside, which other work may be waiting for."""
UNREADABLE = "unreadable"
"""The scope of the notes that describe the rows that are set aside."""


class StoreError(RuntimeError):
    """The store could not be opened, read or written.

    Nothing of the failed call was kept, unless a connection broke in the middle of its commit.
    """


class Clash(StoreError):
    """Another process added the same id at the same moment. The call can simply be made again."""


class Ledger(Protocol):
    """One transaction. Those that write happen one after another, across all processes.

    Within it a record is one object, however it was found. Change it, then `save` it.
    """

    @property
    def marks(self) -> Mapping[str, Any]:
        """The notes of scope "": the few switches that every decision looks at."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """End the transaction, undoing it unless it was committed."""

    # Work

    def expect(
        self,
        works: Iterable[int] = (),
        entries: Iterable[str] = (),
        orders: Iterable[tuple[str, str]] = (),
    ) -> None:
        """Hint that these are about to be read, so that one query can fetch them all."""

    def work(self, id: int) -> Work | None: ...
    def save(self, work: Work) -> None: ...
    def delete(self, work: Work) -> None: ...

    def move(self, work: Work, entry: str) -> None:
        """Save unfinished work as that of another entry."""

    def take(self, queues: Collection[str], limit: int) -> list[Work]:
        """Return ready work, by priority and then by age, that was not yet taken.

        Each must then be saved or deleted, or given to `put_back`.
        """

    def put_back(self, work: Work) -> None: ...

    def waking(self, now: float, limit: int) -> list[Work]:
        """Return delayed work whose time has come. Each must then be saved."""

    def next_wake(self, names: Collection[str]) -> float | None:
        """Return when the next delay ends, or the next stored entry of these names wakes."""

    def active(self, entry: str) -> int:
        """Count the entry's unfinished work."""

    def unfinished(
        self, *, entry: str | None = None, status: str | None = None, limit: int | None = None
    ) -> list[Work]:
        """Return unfinished work, oldest first."""

    def ready_queues(self) -> Collection[str]:
        """Name the queues that hold ready work."""

    # Limits

    def first_waiting(self, resource: str) -> Work | None: ...
    def all_waiting(self, resource: str) -> list[Work]: ...

    def holders(self, resource: str) -> tuple[int, bool]:
        """Return how many hold the resource, and whether exclusively."""

    def hold(self, work: Work, need: Need) -> None: ...
    def release(self, work: Work, need: Need) -> None: ...

    # Orders

    def order(self, chain: str, key: str) -> OrderWork | None: ...

    def branches(self, parent: int) -> list[OrderWork]:
        """Return an order's branches, oldest first."""

    def orders(
        self,
        chain: str | None,
        statuses: Collection[str] | None,
        state: str | None,
        limit: int | None,
        offset: int,
    ) -> list[OrderWork]:
        """Return orders, but no branches, newest first."""

    def order_counts(
        self, chain: str | None, statuses: Collection[str] | None
    ) -> dict[tuple[str | None, str], int]:
        """Count orders, but no branches, by state and status."""

    # Entries

    def entry(self, id: str) -> EntryState | None: ...
    def save_entry(self, state: EntryState) -> None: ...
    def delete_entry(self, id: str) -> bool:
        """Return whether there was one."""

    def set_absent(self, state: EntryState, now: float) -> None:
        """Keep, for as long as history, the state of an entry that has gone and may return."""

    def take_absent(self, id: str) -> EntryState | None:
        """Return such a state, and keep it no longer."""

    def rename_history(self, old: EntryState, id: str, name: str) -> None:
        """Give an entry's runs another entry's id and name."""

    def entries(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        """Return the entries whose id contains `search`, in the order of their ids."""

    def soonest(self, search: str | None, limit: int | None, offset: int) -> list[EntryState]:
        """The same for those that have a next time, in the order of that."""

    def entry_count(self, search: str | None) -> int: ...

    # History

    def record(self, run: RunRecord) -> None: ...

    def runs(self, wanted: RunFilter, limit: int | None) -> list[RunRecord]:
        """Return records other than steps, the last written or, in a range, the last due first."""

    def steps(self, root: int | None) -> list[RunRecord]:
        """Return an order's steps, or every order's, the first written first."""

    # Notes

    def notes(self, scope: str) -> dict[str, Any]: ...
    def noted(self, scope: str, key: str) -> Any: ...

    def note(self, scope: str, key: str, value: Any) -> None:
        """Keep JSON data under a key; None removes it."""


class SharedLedger(Ledger, Protocol):
    """What only a store with several members needs."""

    def time(self) -> float:
        """Return the time that leases count in."""

    def is_member(self, id: str) -> bool: ...
    def members(self) -> list[Member]: ...
    def save_member(self, member: Member) -> None: ...
    def delete_member(self, id: str) -> None: ...

    def tied_up(self) -> list[Work]:
        """Return the unfinished work that has an owner or a home, or holds a lock."""

    def requests(self, owner: str) -> list[Work]:
        """Return the member's running work that has a request, or is to be paused or resumed."""

    def stored_entries(self, names: Collection[str], now: float, limit: int) -> list[EntryState]:
        """Return the stored entries of these names that should wake by `now`."""

    def stored_names(self) -> Collection[str]:
        """Return the names of the jobs and chains that stored entries wait for."""

    def revised_entries(self, since: int) -> list[EntryState]:
        """Return the declared entries with a later revision."""

    def entries_ahead(self, moment: float) -> list[EntryState]:
        """Return the stored entries that last fired after `moment`."""

    def prune(self, now: float) -> bool:
        """Drop some of what is past the store's retention, and say whether there is more."""


class Store(Protocol):
    """Where work, entries and history are kept. It opens on first use."""

    @property
    def is_shared(self) -> bool:
        """Whether it outlives the process, and other processes may use it too."""

    def new_id(self) -> int:
        """Return a number for new work, higher than any that this process got before."""

    def dump(self, value: Any, what: str = "payload") -> Any:
        """Encode a payload or parameters."""

    def load(self, encoded: Any) -> Any: ...

    def begin(self, write: bool = True) -> Ledger: ...


class SharedStore(Store, Protocol):
    lease: float
    keep: float | None

    def begin(self, write: bool = True) -> SharedLedger: ...

    def insert_order(self, order: OrderWork, connection: Any) -> OrderWork:
        """Add an order without waiting for other writers, unless its id exists; return either.

        With a `connection`, that happens in the application's open transaction.
        """

    def watch(self, changed: Callable[[], None]) -> Callable[[], None]:
        """Call `changed` soon after another process has written, until the result is called."""

    def close(self) -> None:
        """Let idle connections go. The next use opens one again."""

    def problems(self) -> list[str]:
        """Say what threatens the store, such as a nearly full disk."""
