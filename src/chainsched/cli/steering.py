"""The commands that steer jobs, and the scheduler as a whole."""

from argparse import Namespace
from collections.abc import Iterator

from chainsched.cli.acting import Operator
from chainsched.cli.output import rest, show, table
from chainsched.operations import Data


def jobs(options: Namespace) -> None:
    def render(data: Data) -> Iterator[str]:
        rows = [
            (it["name"], it["stopped"], "; ".join(it["limits"]), it["title"]) for it in data["jobs"]
        ]
        yield from table("job stopped limits title", rows, "No jobs.")
        yield from rest(options, data["total"])

    show(options, Operator.of(options).jobs(options.search, options.limit, options.offset), render)


def steer_job(options: Namespace) -> None:
    Operator.of(options).report(options.operation, name=options.job)


def hold(options: Namespace) -> None:
    Operator.of(options).report("pause_all", until=options.until, catch_up=options.catch_up)


def release(options: Namespace) -> None:
    Operator.of(options).report("resume_all")
