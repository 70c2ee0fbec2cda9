"""The cost of a next time: patterns against their peers, other triggers against a pattern."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from operator import call
from random import Random
from zoneinfo import ZoneInfo

from apscheduler.triggers.cron import CronTrigger
from croniter import croniter
from cronsim import CronSim
from dateutil.rrule import rrulestr

from benchmarks.harness import Row, best_of
from chainsched.triggers.holidays import Holidays
from chainsched.triggers.pattern import SchedulingPattern
from chainsched.triggers.period import Period
from chainsched.triggers.rrule import RRule
from chainsched.triggers.run_time import RunTime
from chainsched.triggers.simple import At, Every

ZONE = ZoneInfo("Europe/Berlin")
START = datetime(2027, 3, 20, 10, 17, 5, tzinfo=ZONE)
STEPS = 200
PATTERNS = [
    "* * * * *",
    "*/5 * * * *",
    "0 * * * *",
    "30 2 * * *",
    "*/15 9-17 * * mon-fri",
    "0 3 * * sun",
    "0 0 1,15 * *",
    "5 4 * jan,jul *",
]


def walk(next_after):
    moment = START
    for _ in range(STEPS):
        moment = next_after(moment)


def micros(walks):
    """Return the mean cost of one step of these walks."""
    return sum(best_of(one, repeat=7) for one in walks) / len(walks) / STEPS * 1e6


def cost_of(*triggers):
    return micros([partial(walk, trigger.next_after) for trigger in triggers])


def peer_walks(text):
    """Each peer steps in its cheapest way: the iterators keep their place between times."""
    trigger, stepper = CronTrigger.from_crontab(text, ZONE), croniter(text, START)

    def with_croniter():
        stepper.set_current(START)
        walk(lambda _: stepper.get_next(datetime))

    return {
        "APScheduler": partial(walk, lambda moment: trigger.get_next_fire_time(moment, moment)),
        "cronsim": lambda: deque(islice(CronSim(text, START), STEPS), 0),
        "croniter": with_croniter,
    }


def at_random_moments(count=2000):
    """Patterns that nobody has picked, at moments within five years, so that nothing is warm."""
    dice = Random(1)

    def field(low, high):
        first, last = sorted(dice.sample(range(low, high + 1), 2))
        return dice.choice(["*", f"{first}", f"{first}-{last}", f"{first},{last}", f"*/{last}"])

    def pattern():
        days = dice.choice([f"{field(1, 27)} {field(1, 11)} *", "* * mon-fri", "* * *"])
        return f"{field(0, 59)} {field(0, 23)} {days}"

    texts = [pattern() for _ in range(count)]
    moments = [START + timedelta(days=dice.uniform(0, 5 * 365)) for _ in texts]
    ours = [SchedulingPattern(text).next_after for text in texts]
    triggers = (CronTrigger.from_crontab(text, ZONE) for text in texts)
    peer = [partial(trigger.get_next_fire_time, None) for trigger in triggers]
    costs = (best_of(lambda it=it: [*map(call, it, moments)]) / count * 1e6 for it in (ours, peer))
    yield Row(
        "next_after, random patterns at random moments", *costs, "APScheduler", "µs", 6, goal=10
    )


def other_kinds():
    weekend, noon = Holidays(weekdays="sat sun"), SchedulingPattern("0 12 * * *")
    month_end = SchedulingPattern("0 18 L * *")
    return {
        "Every": Every(90, start=START),
        "RunTime, single starts": RunTime("08:00", "18:00", weekdays="mon-fri"),
        "RunTime, a grid": RunTime(Period("08:00", "17:00", every=900), holidays=weekend),
        "RunTime, a repeat": RunTime(Period("22:00", "06:00", repeat=600)),
        "RunTime, last business day": RunTime(
            "18:00", ultimos=0, holidays=weekend, when_holiday="previous"
        ),
        "holidays suppressed": noon.with_holidays(weekend),
        "holidays moved": month_end.with_holidays(weekend, "previous"),
        "bounded": noon.bounded(start=START, end=START + timedelta(days=999), count=999),
        "a union": noon | month_end,
    }


def rows() -> Iterator[Row]:
    patterns = [SchedulingPattern(text) for text in PATTERNS]
    walks = [peer_walks(text) for text in PATTERNS]
    peers = {name: micros([each[name] for each in walks]) for name in walks[0]}
    fastest, pattern = min(peers, key=peers.get), cost_of(*patterns)
    yield Row(
        "next_after, mixed patterns, a zone with DST", pattern, peers[fastest], fastest, "µs", 6
    )

    yield from at_random_moments()

    at = At(START + timedelta(days=1))
    ours = micros([lambda: [at.next_after(START) for _ in range(STEPS)]])
    yield Row("next_after, At", ours, pattern, "a pattern", "µs", 0.2)
    for name, trigger in other_kinds().items():
        yield Row(f"next_after, {name}", cost_of(trigger), pattern, "a pattern", "µs", 0.2)

    text = "FREQ=WEEKLY;BYDAY=MO,TH;BYHOUR=9"
    step = micros([lambda: deque(islice(rrulestr(text, dtstart=START), STEPS), 0)])
    for years in (0, 100):
        rule = RRule(text, start=START.replace(year=START.year - years))
        work = f"next_after, RRule, {years} years old"
        yield Row(work, cost_of(rule), step, "dateutil's step", "µs", 0.2)
