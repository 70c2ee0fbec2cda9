"""`explain` against a model that keeps its own account of each hour."""

import os
import random
import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from chainsched import Job, Scheduler, SchedulingPattern

BERLIN = ZoneInfo("Europe/Berlin")
START, HOURS, HOLIDAY = datetime(2027, 3, 1, 0, 30, tzinfo=BERLIN), 96, date(2027, 3, 3)
SEEDS = int(os.environ.get("CHAINSCHED_SEEDS", "30"))
SHARES = {"memory": 1, "sqlite": 3, "postgres": 15, "mysql": 15}
CLAIMS = {
    "down": "no scheduler",
    "paused": "the entry (is|was) paused",
    "held": r"scheduler (is|was) paused|or was paused",
    "stopped": "the job (is|was) stopped",
    "overlap": "would overlap",
    "moved": "was moved to",
}


class World:
    """Operators act at half past, and entries are due on the hour."""

    def __init__(self, seed, simulation, store):
        self.random = dice = random.Random(seed)
        self.has_own_holidays = dice.random() < 0.5
        self.scheduler = Scheduler(
            timezone=BERLIN, holidays=None if self.has_own_holidays else [HOLIDAY]
        )
        self.sim = simulation(self.scheduler, START, store=store)
        self.job = Job(self.work, name="work")
        self.scheduler.register(self.job)
        self.misfire = dice.choice(["once", "skip", "all"])
        self.now, self.causes, self.facts = START, set(), {}
        self.began, self.spans = {}, []
        self.every = self.own = self.move = None
        self.story = []
        self.schedule()

    def work(self, context):
        self.began[context.due] = context.now
        length = timedelta(minutes=self.random.choice([1, 1, 1, 135]))
        self.spans.append((context.now, context.now + length))
        context.sleep(length)

    def schedule(self):
        self.every = self.own = self.random.choice([1, 2, 3, 5])
        trigger = SchedulingPattern(f"0 */{self.every} * * *")
        trigger = trigger.with_holidays([HOLIDAY]) if self.has_own_holidays else trigger
        self.scheduler.schedule(trigger, "work", id="e", misfire=self.misfire)

    def flip(self, cause, on, off):
        (off if cause in self.causes else on)()
        self.causes ^= {cause}

    def act(self):
        scheduler, dice = self.scheduler, self.random
        action = dice.choices(
            [
                "wait",
                "down",
                "paused",
                "held",
                "stopped",
                "reschedule",
                "restore",
                "move",
                "remove",
            ],
            [22, 4, 3, 3, 2, 2, 1, 1, 1],
        )[0]
        if dice.random() < 0.25 and self.causes:
            action = dice.choice(sorted(self.causes))
        self.story.append(f"{self.now:%d %H:%M} {action}")
        if action == "down":
            self.flip(action, scheduler.stop, scheduler.start)
        elif action == "held":
            catch_up = dice.random() < 0.5
            self.flip(action, lambda: scheduler.pause_all(catch_up=catch_up), scheduler.resume_all)
        elif action == "stopped":
            self.flip(
                action, lambda: scheduler.stop_job("work"), lambda: scheduler.resume_job("work")
            )
        elif self.every is None:
            if "down" not in self.causes:  # an entry of the code begins at the start
                self.schedule()
        elif action == "paused":
            self.flip(action, lambda: scheduler.pause("e"), lambda: scheduler.resume("e"))
        elif self.move is not None:
            return
        elif action == "remove":
            scheduler.deschedule("e")
            self.every, self.causes = None, self.causes - {"paused"}
        elif action == "reschedule":
            self.every = dice.choice([1, 2, 3, 5])
            scheduler.reschedule("e", f"0 */{self.every} * * *")
        elif action == "restore":
            scheduler.restore_schedule("e")
            self.every = self.own
        elif action == "move" and (source := scheduler.get("e").next_run) > self.now:
            target = self.now + timedelta(minutes=30 + 60 * dice.randrange(6))
            scheduler.move_next_run("e", target)
            self.move = source, target

    def pass_an_hour(self):
        hour = self.now + timedelta(minutes=30)
        matches = self.every is not None and hour.hour % self.every == 0
        kind = "due" if matches else "absent" if self.every is None else "not due"
        kind = "holiday" if matches and hour.date() == HOLIDAY else kind
        causes = set(self.causes)
        if self.move is not None:
            source, target = self.move
            if hour == target:
                kind = "due"
            elif kind == "due" and source <= hour <= max(source, target):
                causes = {"moved"}
            self.move = None if hour >= max(source, target) else self.move
        self.facts[hour] = kind, causes
        self.now += timedelta(hours=1)
        self.sim.advance_to(self.now)

    def settle(self):
        self.scheduler.start()
        self.scheduler.resume_all()
        self.scheduler.resume_job("work")
        self.sim.advance(1)


def check(world, hour, text):
    kind, causes = world.facts[hour]
    claimed = {cause for cause, words in CLAIMS.items() if re.search(words, text)}
    if hour in world.began:
        assert kind == "due" and not causes & {"moved", "paused"}
        assert (
            f"began at {world.began[hour].isoformat(' ', 'seconds')}" in text or "not over" in text
        )
        if "late because" in text:
            assert claimed & causes
        elif "not over" not in text and "down" in causes:
            assert "attempt" in text, "it ran after an outage, and no reason is given"
    elif kind == "absent":
        assert re.search("did not exist|not scheduled|no longer scheduled", text)
    elif kind != "due":
        assert text.startswith("It is not due") and ("is a holiday" in text) == (kind == "holiday")
    elif re.search("not over|was descheduled\\.", text):
        assert not claimed - {"held", "stopped"}  # which tells of now, or of its end
    elif "overlap" in claimed:
        assert causes or world.spans
    elif "no scheduler had acted" in text:
        assert causes & {"down", "held"}
    else:
        assert claimed & causes
        if "not noticed" not in text:
            assert claimed <= causes


@pytest.mark.parametrize(
    ("store", "seed"),
    [(kind, seed) for kind, part in SHARES.items() for seed in range(SEEDS // part)],
    indirect=["store"],
)
def test_explain_agrees_with_what_happened(seed, simulation, store):
    world = World(seed, simulation, store)
    for _ in range(HOURS):
        world.act()
        world.pass_an_hour()
    world.settle()
    viewer = Scheduler(store=store, timezone="UTC") if store.is_shared else world.scheduler
    for hour in world.facts:
        text = world.scheduler.explain("e", hour)
        try:
            check(world, hour, text)
            if world.every is not None and "not over" not in text:
                assert viewer.explain("e", hour) == text, "a process with only the store differs"
            between = world.scheduler.explain("e", hour + timedelta(minutes=10))
            assert re.match("It is not due|The entry (did not|was not|is no)", between), between
        except AssertionError as error:
            error.add_note(f"at {hour}, which is {world.facts[hour]}: {text}")
            error.add_note(", ".join(it for it in world.story if not it.endswith("wait")))
            raise
    assert world.began
