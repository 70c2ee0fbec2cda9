"""The commands, their options and their help."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from chainsched.cli.output import without_password
from chainsched.operations import WEB_PORT
from chainsched.support import near_miss, printable
from chainsched.types import CrontabDialect, Dialect, MailSecurity, OrderStatus

ABOUT = """\
Run schedules, check them, and see and steer what a scheduler does.

A TARGET is a crontab, a TOML or XML file, a hot folder, or module:scheduler.
To look at a store it can also be a SQLite file or a PostgreSQL DSN.
A TIME is "now", or as in "2027-03-01" and "2027-03-01 14:30"."""


class Parser(ArgumentParser):
    commands: Any = None

    def __init__(self, examples: Sequence[str], **options: Any) -> None:
        shown = "".join(f"\n  chainsched {example}" for example in examples)
        super().__init__(
            **options,
            epilog=shown and f"examples:{shown}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        if self.commands and "invalid choice: '" in message:
            message += near_miss(message.split("'")[1], self.commands.choices)
        elif message.startswith("unrecognized arguments") and ": -" not in message:
            message += "; put a pattern or a time that has spaces in quotes"
        message = printable(without_password(message))
        self.exit(2, f'{self.prog}: {message}\nSee "{self.prog} --help".\n')

    def command(self, name: str, function: str | None, about: str, *examples: str) -> "Parser":
        if self.commands is None:
            self.commands = self.add_subparsers(title="commands", metavar="COMMAND", required=True)
        description = f"{about[0].upper()}{about[1:]}."
        child: Parser = self.commands.add_parser(
            name, help=about, description=description, examples=examples
        )
        child.set_defaults(command=function)
        if function and name != "run":
            child.flag("--json", "print JSON")
        return child

    def word(self, name: str, about: str, **more: Any) -> "Parser":
        self.add_argument(name, metavar=name.upper(), help=about, **more)
        return self

    def option(self, name: str, value: str, about: str, **more: Any) -> "Parser":
        about += "" if more.get("default") in (None, []) else " (default: %(default)s)"
        self.add_argument(name, metavar=value, help=about, **more)
        return self

    def flag(self, name: str, about: str) -> "Parser":
        self.add_argument(name, action="store_true", help=about)
        return self

    def target(self, **more: Any) -> "Parser":
        self.word("target", "a crontab, TOML or XML file, hot folder or module:scheduler", **more)
        self._source()
        self.option("--timezone", "ZONE", "the zone of a crontab, or to show a store's times in")
        return self.option("--dialect", "NAME", f"a crontab's: {_either(CrontabDialect)}")

    def store(self) -> "Parser":
        self.word("target", "a SQLite file, a PostgreSQL DSN, or a configuration that has a store")
        self._source()
        self.set_defaults(dialect=None)
        return self.option("--timezone", "ZONE", "the zone to read and show times in")

    def _source(self) -> None:
        self.option("--profile", "NAME", "the profile of a TOML file")
        self.option("--store", "STORE", "a SQLite file or PostgreSQL DSN, in place of the target's")

    def params(self) -> "Parser":
        return self.option(
            "--param", "NAME=VALUE", "a parameter", type=pair, action="append", default=[]
        )

    def limit(self, default: int) -> "Parser":
        self.add_argument(
            *("-n", "--limit"),
            metavar="N",
            type=count,
            default=default,
            help=f"at most N ({default})",
        )
        return self


def count(text: str) -> int:
    if not 1 <= int(text) <= 1_000_000:
        raise ArgumentTypeError("must be 1 to 1,000,000")
    return int(text)


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ArgumentTypeError("a port is 0 to 65535")
    return int(text)


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f'"{text}" has no "="')
    return name, value


def _either(words: Any) -> str:
    *others, last = get_args(words)
    return f"{', '.join(others)} or {last}"


def parser() -> Parser:
    examples = ("run jobs.crontab", 'next "30 2 * * mon-fri"', "why jobs.db backup")
    top = Parser(examples, prog="chainsched", description=ABOUT)
    _run(top)
    _foresight(top)
    _store(top)
    _runs(top)
    _entries(top)
    _backfill(top)
    _hold(top)
    _orders(top)
    _store_tools(top)
    return top


def _run(top: Parser) -> None:
    run = top.command(
        "run",
        "running:run",
        "run a target in the foreground, until TERM or Ctrl-C",
        "run jobs.crontab --store jobs.db",
        "run jobs.toml --profile production --web",
        "run live/ --tcp-port 4444 --allow 127.0.0.1=all",
    ).target()
    run.option("--grace", "SECONDS", "the time for runs to end at a stop", type=float, default=7)
    run.flag("--paused", 'hold the store, and start nothing until "release"')
    run.flag("--quiet", "log only warnings and failures")
    run.option("--bind", "ADDRESS", "where all that listens does so; 127.0.0.1 if left out")
    run.option(
        "--web",
        "PORT",
        f"serve the dashboard (on {WEB_PORT})",
        type=port,
        nargs="?",
        const=WEB_PORT,
    )
    run.option("--metrics", "PORT", "serve Prometheus metrics", type=port)
    run.option("--smtp", "HOST[:PORT]", "send mail, as for a crontab's MAILTO, through this server")
    run.option("--mail-from", "ADDRESS", "the sender of that mail")
    run.option("--mail-to", "ADDRESS", "who hears of every failure", action="append", default=[])
    run.option("--smtp-security", "KIND", _either(MailSecurity), default="starttls")
    run.option("--tcp-port", "PORT", "take SOS's XML commands over TCP", type=port)
    run.option("--udp-port", "PORT", "take them over UDP", type=port)
    run.option("--allow", "HOST=LEVEL", "who may send them", type=pair, action="append", default=[])


def _foresight(top: Parser) -> None:
    top.command(
        "check",
        "foresight:check",
        "list every problem of the targets, and run nothing",
        "check jobs.toml",
        "check /etc/crontab /etc/cron.d",
    ).target(nargs="+")

    times = top.command(
        "next",
        "next_times:next_times",
        "describe a pattern, and list its next times",
        'next "30 2 * * *" --timezone Europe/Berlin --since 2027-03-26',
        'next "0 0 12 ? * 6L" --dialect quartz',
    )
    times.word("pattern", "in quotes, or the shell would expand its stars").limit(10)
    times.option("--dialect", "NAME", _either(Dialect), default="cron4j")
    times.option("--timezone", "ZONE", "such as Europe/Berlin; the system's if left out")
    times.option("--since", "TIME", "list times after this one", default="now")

    plan = top.command(
        "plan",
        "foresight:plan",
        "list what would start between two times, and run nothing",
        "plan jobs.toml --since 2027-12-23 --until 2027-12-28",
    ).target()
    plan.option("--since", "TIME", "the start", default="now")
    plan.option("--until", "TIME", "the end; a day after the start if left out")
    plan.option("--entry", "TEXT", "only entries whose id contains this").limit(1000)


def _store(top: Parser) -> None:
    entry = "an entry's id, or a part that only it has"
    top.command(
        "status",
        "records:status",
        "show the members, what runs now and what runs next; fail if all is not well",
        "status jobs.db",
        "status postgresql://app@db/jobs --json",
    ).store().limit(10)

    history = top.command(
        "history",
        "records:history",
        "list what ran and what did not, the newest first",
        "history jobs.db backup",
        "history jobs.db --outcome failed --since 2027-03-01",
    ).store()
    history.word("entry", entry, nargs="?").option("--job", "NAME", "only this job's runs")
    history.option("--outcome", "OUTCOME", "such as failed, timed_out, skipped or missed")
    history.option("--since", "TIME", "due at this time or later")
    history.option("--until", "TIME", "due before this time").limit(20)

    why = top.command(
        "why",
        "records:why",
        "say what an entry waits for, or why it did or did not run at a time",
        "why jobs.db backup",
        'why jobs.db backup --at "2027-03-01 02:30"',
    ).store()
    why.word("entry", entry).option("--at", "TIME", "a due time to ask about")

    logs = top.command(
        "logs",
        "records:logs",
        "print the log of a run, or of an entry's latest run",
        "logs jobs.db backup",
        "logs jobs.db 1893456000123456",
    ).store()
    logs.word("run", f"a run's id, as history shows it; or {entry}")


def _runs(top: Parser) -> None:
    runs = top.command(
        "runs", None, "show a run, or run it again", "runs show jobs.db 1893456000123456"
    )
    for name, function, about in (
        ("show", "records:one_run", "show a run with its status, log and result"),
        ("again", "records:run_again", "launch a run that has not succeeded anew"),
    ):
        one = runs.command(name, function, about, f"runs {name} jobs.db 1893456000123456")
        one.store().word("id", "the run's id")


def _entries(top: Parser) -> None:
    entries = top.command(
        "entries",
        None,
        "list and steer entries",
        "entries list jobs.db",
        "entries pause jobs.db backup",
    )
    listing = entries.command(
        "list", "records:entries", "list entries by id", "entries list jobs.db back"
    ).store()
    listing.word("search", "only ids that contain this", nargs="?").limit(50)
    listing.option("--offset", "N", "leave out the first N", type=int, default=0)
    for name, about in (("pause", "skip an entry's times"), ("resume", "undo a pause")):
        steer = entries.command(name, "steering:steer", about, f"entries {name} jobs.db backup")
        steer.store().word("entry", "its whole id").set_defaults(operation=name)
    start = entries.command(
        "start",
        "steering:start",
        "run an entry once, now",
        "entries start jobs.db backup",
        "entries start jobs.db report --for 2027-03-01 --param region=eu",
    ).store()
    start.word("entry", "its whole id").params()
    start.option("--for", "DATE", "the past business day, or TIME, that it runs for", dest="due")


def _backfill(top: Parser) -> None:
    backfill = top.command(
        "backfill",
        "steering:backfill",
        "run an entry for its past times, the oldest first",
        "backfill jobs.db report --since 2027-03-01 --until 2027-04-01 --dry-run",
        "backfill jobs.db report --cancel",
    ).store()
    backfill.word("entry", "its whole id").set_defaults(refuse=backfill.error)
    backfill.option("--since", "TIME", "due at this time or later")
    backfill.option("--until", "TIME", "due before this time")
    backfill.flag("--rerun", "also the times that have succeeded")
    backfill.flag("--dry-run", "list the times, and run nothing")
    backfill.flag("--cancel", "drop the times whose turn has not come")


def _hold(top: Parser) -> None:
    hold = top.command(
        "hold",
        "steering:hold",
        "pause everything but what is started by hand",
        "hold jobs.db",
        'hold jobs.db --until "2027-03-01 06:00" --catch-up',
    ).store()
    hold.option("--until", "TIME", 'when it ends by itself; else it lasts until "release"')
    hold.flag("--catch-up", "afterwards, have the times that it covered follow their misfire rules")
    top.command("release", "steering:release", "end a hold", "release jobs.db").store()


def _store_tools(top: Parser) -> None:
    store = "a SQLite file or a PostgreSQL DSN"
    tools = top.command("store", None, "back up or copy a store", "store backup jobs.db monday.db")
    backup = tools.command(
        "backup",
        "store_tools:backup",
        "write a store, which may be in use, to a new SQLite file",
        "store backup postgresql://app@db/jobs monday.db",
    )
    backup.add_argument("source", metavar="STORE", help=store)
    backup.word("file", "it must not exist")
    copy = tools.command(
        "copy",
        "store_tools:copy",
        "copy a store that is not in use to an empty one, and verify it",
        'store copy jobs.db "postgresql://app@db/app?schema=jobs"',
    )
    copy.add_argument("source", metavar="FROM", help=store)
    copy.word("to", f"{store}, new or empty")


def _orders(top: Parser) -> None:
    orders = top.command(
        "orders",
        None,
        "list, add and steer orders",
        "orders list jobs.db --status failed",
        "orders retry jobs.db etl 2027-03-01",
    )
    listing = orders.command(
        "list", "orders:listing", "list orders, the newest first", "orders list jobs.db etl"
    ).store()
    listing.word("chain", "only this chain's", nargs="?")
    listing.option("--status", "STATUS", _either(OrderStatus))
    listing.option("--state", "STATE", "only those at this node").limit(50)
    listing.option("--offset", "N", "leave out the first N", type=int, default=0)

    add = orders.command(
        "add",
        "orders:add",
        "add an order",
        "orders add jobs.db etl --id 2027-03-01 --param region=eu",
        """orders add jobs.db thumbs --payload '{"url": "a.png"}'""",
    ).store()
    add.word("chain", "the chain's name").option("--id", "ID", "a unique one if left out")
    add.params().option("--date", "DATE", "the day that it is for")
    add.option("--payload", "JSON", "its payload").option("--title", "TEXT", "its title")
    add.option("--at", "TIME", "when it starts").option("--state", "STATE", "where it starts")
    add.option("--priority", "N", "higher goes first", type=int, default=0)
    add.flag("--replace", "replace an order that has this id")
    add.flag("--renew", "add it again if the order that has this id has ended")

    signal = orders.command(
        "signal",
        "orders:signal",
        "send an order a signal that its chain waits for",
        """orders signal jobs.db onboarding user-17 confirmed --data '{"plan": "pro"}'""",
    ).store()
    signal.word("chain", "the chain's name").word("id", "the order's id")
    signal.word("name", "the signal's name").option("--data", "JSON", "its data")
    signal.option("--signal-id", "ID", "tells a new signal from a repeat of an earlier one")

    for name, about in (
        ("show", "show an order with its payload, steps and log"),
        ("suspend", "hold an order; a running step ends first"),
        ("resume", "let a suspended order go on"),
        ("move", "send an order to a state"),
        ("retry", "run an order on from the step that failed"),
        ("cancel", "end an order"),
    ):
        example = f"orders {name} jobs.db etl 2027-03-01{' load' * (name == 'move')}"
        one = orders.command(name, f"orders:{'one' if name == 'show' else 'steer'}", about, example)
        one.store().word("chain", "the chain's name").word("id", "the order's id")
        one.set_defaults(operation=f"{name}_order")
        if name == "move":
            one.word("state", "where it goes on")
            one.option("--if-state", "STATE", "move it only if it is here, and else fail")
