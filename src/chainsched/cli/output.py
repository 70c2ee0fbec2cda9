"""What the commands print. Whatever users have written stays text, and steers no terminal."""

import errno
import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TextIO
from unicodedata import combining, east_asian_width

from chainsched.support import printable

_PASSWORD = re.compile(r"(://[^:/\s]*:).*(?=@)|(password\s*=\s*)(?:'(?:\\.|[^'])*'|\S+)", re.I)


class Mistake(Exception):
    """The user's, so it needs no traceback. Each argument is a line."""


def complain(*lines: object) -> None:
    for line in lines:
        print("chainsched:", printable(without_password(str(line))), file=sys.stderr)


def remark(line: str) -> None:
    """For what is no part of a command's result."""
    print(printable(line), file=sys.stderr, flush=True)


def has_no_reader(error: BaseException | None) -> bool:
    """Whether a write has failed because the other end of its pipe is closed."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None  # a bad file name has that number too
    return isinstance(error, BrokenPipeError)


def discard_output(stream: TextIO) -> None:
    """For a stream whose reader has left: let what is written to it vanish without an error."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def show(options: Namespace, data: Any, render: Callable[[Any], Iterable[str]]) -> None:
    if options.json:
        print(json.dumps(data, indent=2))
    else:
        for line in render(data):
            print(printable(line))


def rest(options: Namespace, total: int) -> Iterator[str]:
    if (seen := options.offset + options.limit) < total:
        yield f"{total - seen:,} more; go on with --offset {seen}."


def more(options: Namespace, page: dict[str, Any]) -> Iterator[str]:
    """For a list whose length is not known."""
    if page["more"]:
        yield f"There are more; go on with --offset {options.offset + options.limit}."


def lines_of(text: str) -> list[str]:
    return [line.removesuffix("\r").expandtabs() for line in text.removesuffix("\n").split("\n")]


def table(heads: str, rows: Iterable[Sequence[object]], empty: str = "") -> list[str]:
    """Lay out the rows under the words of `heads`, leaving out columns that have nothing."""
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        return [empty] if empty else []
    columns = []
    for head, *column in zip(heads.upper().split(), *cells, strict=True):
        if any(column):
            widths = [_width(cell) for cell in (head, *column)]
            widest = max(widths)
            pairs = zip((head, *column), widths, strict=True)
            columns.append([cell + " " * (widest - width) for cell, width in pairs])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def when(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time):%a %Y-%m-%d %H:%M:%S %z}"


def length(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes else f"{seconds:.2f} s"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(char) in "WF") for char in text if not combining(char))


@contextmanager
def plainly() -> Iterator[None]:
    """Around a call that checks what the user gave, and says what is wrong with it."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise Mistake(f"{place}{error.strerror or error}") from error
    except (ValueError, ImportError) as error:
        raise Mistake(*getattr(error, "problems", [error])) from error
