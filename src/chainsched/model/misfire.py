"""Which of an entry's due times run when they are noticed, perhaps late. Pure."""

from collections import deque
from collections.abc import Callable, Hashable
from datetime import tzinfo
from functools import lru_cache
from math import inf
from typing import NamedTuple

from chainsched.model.eras import Succession
from chainsched.tasks.retry import spread
from chainsched.tasks.rules import Rules
from chainsched.triggers.base import Facts, Timetable
from chainsched.triggers.simple import Every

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
    trigger: Timetable,
    facts: Facts,
) -> Reckoning:
    """Walk from `due`, which was to be acted on at `wake`, up to `now`."""

    def next_time(after: float) -> float | None:
        facts.fired += 1
        return trigger.next_time(after, facts)

    # One more than can run, to know where the missed stretch ends.
    recent = deque([(due, wake)], maxlen=MAX_CATCH_UP + 1)
    times, exact = 1, True
    # Whatever fell due before this is late, however its jitter came out.
    long_ago = (now - rules.misfire_after - (rules.jitter or 0)) // 60 * 60
    if due < long_ago:
        wanted = MAX_CATCH_UP + 1 if rules.misfire == "all" else 2
        count, last = _passed(trigger, facts, due, long_ago, wanted)
        times, facts.fired = times + count, facts.fired + count
        recent.extend((it, it) for it in last)
    following = next_time(recent[-1][0])
    while following is not None and (woken := wake_time(entry, following, rules)) <= now:
        recent.append((following, woken))
        times += 1
        if times >= MAX_COUNTED and exact and following < long_ago:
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


def _passed(
    trigger: Timetable, facts: Facts, after: float, until: float, wanted: int
) -> tuple[int, list[float]]:
    """Count the times in between, as far as that is cheap, and return the last `wanted` of them."""
    if type(trigger) is Every:
        count = int((until - after) // trigger.interval)
        shortly_before = (after + (it + 0.5) * trigger.interval for it in range(count)[-wanted:])
        return count, [trigger.next_time(it, facts) or it for it in shortly_before]
    if type(trigger) is Succession:
        return _passed_in_turn(trigger, facts, after, until, wanted)
    if trigger.needs_facts or trigger.is_foreign or not isinstance(facts.zone, Hashable):
        return 0, []
    count, last = _walked(trigger, facts.zone, after, until)
    return count, last[-wanted:]


def _passed_in_turn(
    times: Succession, facts: Facts, after: float, until: float, wanted: int
) -> tuple[int, list[float]]:
    count, last = 0, list[float]()
    for end, trigger, its in (*times.eras, (until, times.present, facts)):
        end = min(end, until)
        if (first := trigger.next_time(after, its)) is not None and first <= end:
            more, latest = _passed(trigger, its, first, end, wanted)
            count, last = count + 1 + more, [*last, first, *latest][-wanted:]
            if (trigger.next_time(last[-1], its) or inf) <= end:  # it cannot be counted cheaply
                break
        after = max(after, end)
    return count, last


@lru_cache(maxsize=256)
def _walked(
    trigger: Timetable, zone: tzinfo, after: float, until: float
) -> tuple[int, list[float]]:
    """After an outage many entries ask the same, each a few moments later than the last."""
    count, last, facts = 0, deque[float](maxlen=MAX_CATCH_UP + 1), Facts(zone)
    while (due := trigger.next_time(after, facts)) is not None and due <= until:
        last.append(after := due)
        if (count := count + 1) == MAX_COUNTED - 2:
            break
    return count, list(last)


def _leap(after: float, now: float, next_time: Callable[[float], float | None]) -> float | None:
    """Return a due time shortly before `now`, without visiting all those since `after`."""
    span = (now - after) / MAX_COUNTED
    while span > 0 and now - span > after:
        if (found := next_time(now - span)) is not None and found <= now:
            return found
        span *= 2
    return next_time(after)
