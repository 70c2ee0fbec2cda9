"""Two entries and a listener, for three seconds."""

import time
from datetime import timedelta

from chainsched import Scheduler, SchedulerListener


def tick(context):
    print(f"tick, due at {context.due:%X}")


def fetch(context):
    context.sleep(1.5)


class Narrator(SchedulerListener):
    def task_skipped(self, run):
        print(f"{run.entry} was skipped: {run.reason}")


scheduler = Scheduler()
scheduler.schedule("* * * * * *", tick)
scheduler.schedule(timedelta(seconds=1), fetch)
scheduler.add_listener(Narrator())

with scheduler:
    time.sleep(3.2)
print(scheduler.explain("fetch"))
