"""The commands, their options and their help."""

from chainsched.cli.arguments import operating, orders
from chainsched.cli.arguments.parsing import Parser, either, pair, port
from chainsched.operations import WEB_PORT
from chainsched.types import Dialect, MailSecurity

ABOUT = """\
Run schedules, check them, and see and steer what a scheduler does.

A TARGET is a crontab, a TOML or XML file, a hot folder, or module:scheduler.
To look at a store it can also be a SQLite file or a database's URL.
A TIME is "now", or as in "2027-03-01" and "2027-03-01 14:30"."""


def parser() -> Parser:
    examples = ("run jobs.crontab", 'next "30 2 * * mon-fri"', "why jobs.db backup")
    top = Parser(examples, prog="chainsched", description=ABOUT)
    _run(top)
    _foresight(top)
    operating.add_to(top)
    orders.add_to(top)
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
    run.option("--reason", "TEXT", "why it is --paused, for the audit trail")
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
    run.option("--smtp-security", "KIND", either(MailSecurity), default="starttls")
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
        'next "H H(0-5) * * *" --id backup',
    )
    times.word("pattern", "in quotes, or the shell would expand its stars").limit(10)
    times.option("--dialect", "NAME", either(Dialect), default="cron4j")
    times.option("--id", "ID", "the id of the entry, which chooses the value of an H")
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
    plan.option("--entry", "TEXT", "only entries whose id or job contains this").limit(1000)


def _store_tools(top: Parser) -> None:
    store = "a SQLite file or a database's URL"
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
