"""Named locks, and the one shape that every limit takes."""

from typing import NamedTuple

from attrs import field, frozen

from chainsched._values import checked_name, whole_number

UNLIMITED = 2**30
NO_HOLDERS = (0, False)


class Need(NamedTuple):
    """A place that work must hold in order to run: in a lock, a limit, a rate or a chain."""

    resource: str
    limit: int | None
    exclusive: bool
    per: float = 0
    """For a rate: the seconds after a run's start at which its place is free again."""
    key: str | None = None
    """Each value of this has places of its own."""

    @property
    def parts(self) -> tuple[str, str]:
        """Its kind, and the name of its lock, limit, job or chain."""
        resource = self.resource if self.key is None else self.resource.partition(":")[2]
        kind, _, name = resource.partition(":")
        return kind, name.partition("\t")[0]

    @property
    def most(self) -> int:
        """How many may hold it in this way at once."""
        return self.room(NO_HOLDERS)

    def room(self, holders: tuple[int, bool]) -> int:
        """Return how many more may hold it, beside so many who may hold it exclusively."""
        count, is_held_exclusively = holders
        if is_held_exclusively:
            return 0
        return (1 if self.exclusive else self.limit or UNLIMITED) - count


@frozen
class Lock:
    """A named lock. In `Job(locks=...)` a plain name means the exclusive one."""

    name: str
    exclusive: bool = field(default=True, kw_only=True)
    limit: int | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        checked_name(self.name, "a lock's name")
        if self.limit is not None:
            whole_number(self.limit, f'the limit of lock "{self.name}"')
            if self.exclusive:
                raise ValueError(
                    f'lock "{self.name}" cannot be exclusive and have a limit; '
                    f'use Lock.shared("{self.name}", limit={self.limit})'
                )

    @classmethod
    def shared(cls, name: str, limit: int | None = None) -> "Lock":
        """The lock as held by up to `limit` runs at once, while nobody holds it exclusively."""
        return cls(name, exclusive=False, limit=limit)

    @property
    def need(self) -> Need:
        return Need(f"lock:{self.name}", self.limit, self.exclusive)
