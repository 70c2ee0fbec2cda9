"""Whether, and how soon, failed work is tried again."""

from collections.abc import Mapping
from typing import Literal
from zlib import crc32

from attrs import field, frozen

from chainsched._values import MAX_SECONDS, Duration, optional_seconds, seconds, whole_number

Errors = type[BaseException] | tuple[type[BaseException], ...]


def spread(key: str, width: float) -> float:
    """Return a number in [0, width) that looks random but is the same for the same key."""
    # A CRC alone is linear, so neighbouring keys would get related numbers.
    mixed = crc32(key.encode()) * 0x9E3779B97F4A7C15 % 2**64
    return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 % 2**64 / 2**64 * width


def _errors(on: Errors | list[type[BaseException]]) -> tuple[type[BaseException], ...]:
    kinds = tuple(on) if isinstance(on, tuple | list) else (on,)
    if not kinds or not all(isinstance(k, type) and issubclass(k, BaseException) for k in kinds):
        raise TypeError(f"a retry's `on` must be an exception class or a tuple of them, not {on!r}")
    return kinds


@frozen(init=False)
class Retry:
    """Try up to `attempts` times, the first included, waiting `delay * backoff ** n` between.

    No wait is longer than `max_delay`, before `jitter` adds up to that much to it. Only errors of
    the classes in `on` are retried.
    """

    attempts: int | None
    delay: float
    backoff: float
    max_delay: float | None
    jitter: float | None
    on: tuple[type[BaseException], ...]
    table: tuple[tuple[int, float], ...] | None = field(default=None)
    """For `tiers`: from which count of errors each delay holds, the highest count first."""

    def __init__(
        self,
        attempts: int,
        delay: Duration = 0,
        backoff: float = 1,
        max_delay: Duration | None = None,
        jitter: Duration | None = None,
        on: Errors = Exception,
    ) -> None:
        delay = seconds(delay, "a retry's delay")
        max_delay = optional_seconds(max_delay, "a retry's max_delay")
        if not backoff >= 1:
            raise ValueError(f"a retry's backoff must be 1 or more, not {backoff!r}")
        if backoff > 1 and not delay:
            raise ValueError("a retry's backoff multiplies its delay, which is 0; give a delay")
        if max_delay is not None and max_delay < delay:
            raise ValueError(f"a retry's max_delay ({max_delay:g}) is below its delay ({delay:g})")
        attempts = whole_number(attempts, "a retry's attempts")
        jitter = optional_seconds(jitter, "a retry's jitter")
        self.__attrs_init__(attempts, delay, backoff, max_delay, jitter, _errors(on))

    @classmethod
    def tiers(
        cls, table: Mapping[int, Duration | Literal["stop"]], *, on: Errors = Exception
    ) -> "Retry":
        """Retry by a table of consecutive errors: from each count on, that delay, or "stop"."""
        if not table:
            raise ValueError('a retry table needs a row, as in {2: 10, 5: 60, 20: "stop"}')
        counts = sorted(whole_number(count, "a retry table's error count") for count in table)
        stop = next((count for count in counts if table[count] == "stop"), None)
        if stop is not None and stop != counts[-1]:
            raise ValueError(f"the retry table stops at {stop} errors, before row {counts[-1]}")
        rows = tuple(
            (count, seconds(table[count], f"the delay after {count} errors"))  # type: ignore[arg-type]
            for count in reversed(counts)
            if count != stop
        )
        retry = cls.__new__(cls)
        retry.__attrs_init__(stop, 0.0, 1, None, None, _errors(on), rows)
        return retry

    def delay_after(self, errors: int, key: str = "") -> float | None:
        """Return the wait after so many errors in a row, or None if that was the last try."""
        if self.attempts is not None and errors >= self.attempts:
            return None
        if self.table is not None:
            return next((delay for count, delay in self.table if errors >= count), 0.0)
        most = MAX_SECONDS if self.max_delay is None else self.max_delay
        try:
            delay = min(self.delay * float(self.backoff) ** (errors - 1), most)
        except OverflowError:
            delay = most
        return delay + spread(f"{key}#{errors}", self.jitter) if self.jitter else delay
