"""The commands that see and steer a store, apart from its orders."""

from chainsched.cli.arguments.parsing import Parser

PART = "an entry's id, or a part that only it has"
RUN = "1893456000123456"


def add_to(top: Parser) -> None:
    for add in (_looking, _audit, _failures, _runs, _jobs, _entries, _backfill, _hold):
        add(top)


def _looking(top: Parser) -> None:
    top.command(
        "status",
        "overview:status",
        "show what runs, waits and needs someone; fail if all is not well",
        "status jobs.db",
        "status postgresql://app@db/jobs --json",
    ).store().limit(10)

    history = top.command(
        "history",
        "runs:history",
        "list what ran and what did not, the newest first",
        "history jobs.db backup",
        "history jobs.db --outcome failed,timed_out --since 2027-03-01",
    ).store()
    history.word("entry", PART, nargs="?").option("--job", "NAME", "only this job's runs and steps")
    outcomes = "such as failed, timed_out, skipped or missed; several with commas"
    history.option("--outcome", "OUTCOME", outcomes, action="append", default=[])
    history.option("--since", "TIME", "due at this time or later")
    history.option("--until", "TIME", "due before this time").paged(20)

    why = top.command(
        "why",
        "entries:why",
        "say what an entry waits for, or why it did or did not run at a time",
        "why jobs.db backup",
        'why jobs.db backup --at "2027-03-01 02:30"',
    ).store()
    why.word("entry", PART).option("--at", "TIME", "a due time, in the entry's zone")

    logs = top.command(
        "logs",
        "runs:logs",
        "print the log of a run, or of an entry's latest run",
        "logs jobs.db backup",
        "logs jobs.db 1893456000123456",
    ).store()
    logs.word("run", f"a run's id, as history shows it; or {PART}")


def _audit(top: Parser) -> None:
    audit = top.command(
        "audit",
        "overview:audit",
        "list who has done what, when and why, the newest first",
        "audit jobs.db --since 2027-03-01",
        "audit jobs.db --chain etl --order 2027-03-01",
    ).store()
    audit.option("--who", "NAME", "only the actions of this user, token or address")
    audit.option("--entry", "ID", "only those on this entry")
    audit.option("--job", "NAME", "only those on this job")
    audit.option("--run", "ID", "only those on this run")
    audit.option("--chain", "NAME", "only those on this chain")
    audit.option("--order", "ID", "with --chain: only those on this order")
    audit.option("--since", "TIME", "at this time or later").paged(50)


def _failures(top: Parser) -> None:
    failures = top.command(
        "failures", None, "list and dismiss the failures that need someone", "failures list jobs.db"
    )
    listing = failures.command(
        "list", "overview:failures", "list them, the newest first", "failures list jobs.db backup"
    ).store()
    listing.word("job", "only those of this job or chain", nargs="?").paged(50)
    dismiss = failures.action(
        "dismiss",
        "overview:dismiss",
        "take failures off the list; they stay in the history",
        "failures dismiss jobs.db backup",
        "failures dismiss jobs.db --all --until 2027-03-01",
    )
    dismiss.word("job", "those of this job or chain", nargs="?")
    dismiss.option("--id", "ID", "one, as the list shows it").flag("--all", "those of every job")
    dismiss.option("--until", "TIME", "keep those that came later")


def _runs(top: Parser) -> None:
    runs = top.command("runs", None, "show, stop and repeat runs", f"runs show jobs.db {RUN}")
    listing = runs.command(
        "list", "runs:listing", "list the runs that go on or wait", "runs list jobs.db"
    ).store()
    listing.word("job", "only this job's", nargs="?").limit(50)
    runs.command(
        "show", "runs:one", "show a run with its status, log and result", f"runs show jobs.db {RUN}"
    ).store().word("id", "the run's id")
    for name, about in (
        ("stop", "ask a run to end, with no retry"),
        ("again", "launch a run that has not succeeded anew"),
    ):
        one = runs.action(name, f"runs:{name}", about, f"runs {name} jobs.db {RUN}")
        one.word("id", "the run's id")


def _jobs(top: Parser) -> None:
    jobs = top.command("jobs", None, "list, stop and resume jobs", "jobs resume jobs.db backup")
    listing = jobs.command("list", "steering:jobs", "list jobs by name", "jobs list jobs.db")
    listing.store().word("search", "a part of the name or title", nargs="?").paged(50)
    for name, about in (
        ("stop", "skip a job's recurring times, and hold its other work"),
        ("resume", "undo a stop, also one after an error"),
    ):
        steer = jobs.action(name, "steering:steer_job", about, f"jobs {name} jobs.db backup")
        steer.word("job", "its name").set_defaults(operation=f"{name}_job")


def _entries(top: Parser) -> None:
    entries = top.command(
        "entries",
        None,
        "list and steer entries",
        "entries list jobs.db",
        "entries pause jobs.db backup",
    )
    listing = entries.command(
        "list", "entries:listing", "list entries by id", "entries list jobs.db back"
    ).store()
    listing.word("search", "a part of the id or the job's name", nargs="?").paged(50)

    def action(name: str, function: str, about: str, *endings: str) -> Parser:
        examples = (f"entries {name} jobs.db backup {it}".strip() for it in endings or [""])
        one = entries.action(name, f"entries:{function}", about, *examples)
        return one.word("entry", "its whole id")

    start = action(
        "start", "start", "run an entry once, now", "", "--for 2027-03-01 --param region=eu"
    ).params()
    start.option("--for", "DATE", "the past business day, or TIME, that it runs for", dest="due")
    action("pause", "steer", "skip an entry's times").set_defaults(operation="pause")
    action("resume", "steer", "undo a pause").set_defaults(operation="resume")
    action("reschedule", "reschedule", "give an entry other times", '"0 4 * * *" --dry-run').word(
        "trigger", "a pattern, or one TIME, in the entry's zone"
    ).asking()
    action("move", "move", "move only the next run", '"2027-03-01 06:00"').word(
        "to", "a TIME, in the entry's zone"
    )
    restore = action("restore", "steer", "undo reschedule and move")
    restore.set_defaults(operation="restore_schedule")


def _backfill(top: Parser) -> None:
    backfill = top.action(
        "backfill",
        "entries:backfill",
        "run an entry for its past times, the oldest first",
        "backfill jobs.db report --since 2027-03-01 --until 2027-04-01 --dry-run",
        "backfill jobs.db report --cancel",
    )
    backfill.word("entry", "its whole id")
    backfill.option("--since", "TIME", "due at this time or later")
    backfill.option("--until", "TIME", "due before this time")
    backfill.flag("--rerun", "also the times that have succeeded")
    backfill.flag("--dry-run", "list the times, and run nothing")
    backfill.flag("--cancel", "drop the times whose turn has not come")


def _hold(top: Parser) -> None:
    hold = top.action(
        "hold",
        "steering:hold",
        "pause everything but what is started by hand",
        "hold jobs.db",
        'hold jobs.db --until "2027-03-01 06:00" --catch-up',
    )
    hold.option("--until", "TIME", 'when it ends by itself; else it lasts until "release"')
    hold.flag("--catch-up", "afterwards, have the times that it covered follow their misfire rules")
    top.action("release", "steering:release", "end a hold", "release jobs.db")
