"""A nightly ETL on business days, with retries and an error branch, and its simulated test."""

from datetime import datetime

from chainsched import End, Holidays, Job, JobChain, Node, Retry, RunTime, Scheduler
from chainsched.testing import simulate


def extract(context):
    return {"day": context.due.date(), "rows": [1, 2, 3]}


def load(context):
    if context.payload["day"].day == 10:
        raise ConnectionError("the warehouse is away")


def clean_up(context):
    print(f"cleaning up {context.payload['day']} after {context.order.error}")


patient_load = Job(load, retry=Retry(attempts=3, delay=60, backoff=2))
nodes = [
    Node("extract", extract),
    Node("load", patient_load, next_state="done", error_state="clean_up"),
    Node("clean_up", clean_up, next_state="failed"),
    End("done"),
    End("failed"),
]
business_days = RunTime("02:30", weekdays="mon-fri", holidays=Holidays("2027-03-26", "2027-03-29"))
scheduler = Scheduler(timezone="Europe/Berlin")
scheduler.schedule(business_days, JobChain("etl", nodes))


def test_march():
    with simulate(scheduler, start=datetime(2027, 3, 1)) as sim:
        sim.advance(days=31)
    assert len(sim.runs) == 21
    assert [run.due.day for run in sim.runs if run.outcome == "failed"] == [10]


if __name__ == "__main__":
    test_march()
