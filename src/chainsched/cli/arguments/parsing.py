"""The parser that all commands are described with, and the options that several share."""

from argparse import Action, ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from chainsched.cli.output import without_password
from chainsched.support import near_miss, printable
from chainsched.types import CrontabDialect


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

    def _match_arguments_partial(self, actions: Sequence[Action], pattern: str) -> list[int]:
        """Before Python 3.13, an optional word would be given up at the first option."""
        counts = super()._match_arguments_partial(actions, pattern)
        while "O" in pattern and counts and not counts[-1]:
            counts.pop()
        return counts

    def command(self, name: str, function: str | None, about: str, *examples: str) -> "Parser":
        if self.commands is None:
            self.commands = self.add_subparsers(title="commands", metavar="COMMAND", required=True)
        description = f"{about[0].upper()}{about[1:]}."
        child: Parser = self.commands.add_parser(
            name, help=about, description=description, examples=examples
        )
        child.set_defaults(command=function, refuse=child.error)
        if function and name != "run":
            child.flag("--json", "print JSON")
        return child

    def action(self, name: str, function: str, about: str, *examples: str) -> "Parser":
        """A command that changes a store."""
        return self.command(name, function, about, *examples).store().reason()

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
        return self.option("--dialect", "NAME", f"a crontab's: {either(CrontabDialect)}")

    def store(self) -> "Parser":
        self.word("target", "a SQLite file, a database's URL, or a configuration that has a store")
        self._source()
        self.set_defaults(dialect=None)
        return self.option("--timezone", "ZONE", "the zone to read and show times in")

    def _source(self) -> None:
        self.option("--profile", "NAME", "the profile of a TOML file")
        self.option("--store", "STORE", "a SQLite file or database URL, in place of the target's")

    def reason(self) -> "Parser":
        return self.option("--reason", "TEXT", "why, for the audit trail")

    def asking(self) -> "Parser":
        self.flag("--dry-run", "say what would happen, and change nothing")
        return self.flag("--yes", "ask no question")

    def params(self) -> "Parser":
        self.option("--params", "JSON", "parameters of any type, as an object")
        return self.option(
            "--param", "NAME=VALUE", "a parameter, as text", type=pair, action="append", default=[]
        )

    def paged(self, default: int) -> "Parser":
        return self.limit(default).option(
            "--offset", "N", "leave out the first N", type=int, default=0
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


def either(words: Any) -> str:
    *others, last = get_args(words)
    return f"{', '.join(others)} or {last}"
