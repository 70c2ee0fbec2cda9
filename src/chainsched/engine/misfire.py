"""Which of an entry's due times run when they are noticed, perhaps late. Pure."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from chainsched.tasks.retry import spread
from chainsched.tasks.rules import Rules

MAX_CATCH_UP = 100
MAX_COUNTED = 100_000


class Missed(NamedTuple):
    first: float
    last: float
    times: int
    exact: bool
    """False if there were too many to count, and `times` is only the least."""


Reckoning = tuple[list[float], Missed | None, float, float | None]
"""The times to run, those that were missed, the last that has fallen due, and the next."""


def wake_time(entry: str, due: float, rules: Rules) -> float:
    return due + spread(f"{entry}@{due!r}", rules.jitter) if rules.jitter else due


def reckon(
    entry: str,
    due: float,
    wake: float,
    now: float,
    rules: Rules,
    next_time: Callable[[float], float | None],
) -> Reckoning:
    """Walk from `due`, which was to be acted on at `wake`, up to `now`."""
    # One more than can run, to know where the missed stretch ends.
    recent = deque([(due, wake)], maxlen=MAX_CATCH_UP + 1)
    times, exact = 1, True
    following = next_time(due)
    while following is not None and (woken := wake_time(entry, following, rules)) <= now:
        recent.append((following, woken))
        times += 1
        if times == MAX_COUNTED:
            following, exact = _leap(following, now, next_time), False
        else:
            following = next_time(following)

    dues = [due for due, _ in recent]
    if now - wake <= rules.misfire_after or rules.misfire == "all":
        running = min(times, MAX_CATCH_UP)
    elif rules.misfire == "once":
        running = 1
    else:
        running = min(sum(now - at <= rules.misfire_after for _, at in recent), MAX_CATCH_UP)
    missed = Missed(due, dues[-running - 1], times - running, exact) if times > running else None
    return dues[len(dues) - running :], missed, dues[-1], following


def _leap(after: float, now: float, next_time: Callable[[float], float | None]) -> float | None:
    """Return a due time shortly before `now`, without visiting all those since `after`."""
    span = (now - after) / MAX_COUNTED
    while span > 0 and now - span > after:
        if (found := next_time(now - span)) is not None and found <= now:
            return found
        span *= 2
    return next_time(after)
