"""Limits on how many runs there are at once, and on how many start in a stretch of time."""

from collections.abc import Iterable

from attrs import field, frozen

from chainsched._values import Duration, checked_name, seconds, whole_number
from chainsched.tasks.locks import Need

MAX_LIMITS = 8
MAX_COUNT = 100_000


def _count(count: int) -> int:
    if whole_number(count, "a limit's count") > MAX_COUNT:
        raise ValueError(f"a limit's count can be at most {MAX_COUNT:,}, not {count:,}")
    return count


def _per(per: Duration) -> float:
    return seconds(per, "a rate's per", positive=True)


def _key(key: str | None) -> str | None:
    return None if key is None else checked_name(key, "a limit's key")


def _name(name: str | None) -> str | None:
    return None if name is None else checked_name(name, "a limit's name")


@frozen
class Limit:
    """So many runs at once, across all members; with `key`, for each of its values.

    `key` names an argument, a parameter or a top-level key of the payload. Jobs share a limit by
    its `name`.
    """

    count: int = field(converter=_count)
    key: str | None = field(default=None, converter=_key, kw_only=True)
    name: str | None = field(default=None, converter=_name, kw_only=True)

    def describe(self) -> str:
        return f"{self.count:,} at once{_scope(self)}"

    def need(self, job: str) -> Need:
        return Need(f"limit:{_owner(self, job)}", self.count, False, 0, self.key)


@frozen
class Rate:
    """At most so many starts in any stretch of `per`, retries included; otherwise as `Limit`."""

    count: int = field(converter=_count)
    per: float = field(converter=_per)
    key: str | None = field(default=None, converter=_key, kw_only=True)
    name: str | None = field(default=None, converter=_name, kw_only=True)

    def describe(self) -> str:
        return f"{self.count:,} in {self.per:g} s{_scope(self)}"

    def need(self, job: str) -> Need:
        return Need(f"rate:{_owner(self, job)}\t{self.per}", self.count, False, self.per, self.key)


Limits = Limit | Rate | Iterable[Limit | Rate]


def _scope(limit: Limit | Rate) -> str:
    each = f" for each {limit.key}" if limit.key else ""
    return each + (f', shared as "{limit.name}"' if limit.name else "")


def _owner(limit: Limit | Rate, job: str) -> str:
    return limit.name or f"{job}\t{limit.key or ''}"


def checked_limits(given: Limits) -> tuple[Limit | Rate, ...]:
    limits = tuple(given) if isinstance(given, Iterable) else (given,)
    for limit in limits:
        if not isinstance(limit, Limit | Rate):
            raise TypeError(f"limits are such as Limit(2) or Rate(10, per=1), not {limit!r}")
    if len(limits) > MAX_LIMITS:
        raise ValueError(f"it has {len(limits)} limits, and can have at most {MAX_LIMITS}")
    seen: dict[str, Limit | Rate] = {}
    for limit in limits:
        if other := seen.get(resource := limit.need("").resource):
            raise ValueError(f"{other!r} and {limit!r} count the same thing; keep one")
        seen[resource] = limit
    return limits
