"""The library's advice names Python's keywords. Here it is given in the command line's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from chainsched.cli.output import Mistake

# After these words alone, as a message also quotes the user's own line.
_DIALECT = re.compile(r'\b(pass|or|with|needs) dialect="(\w+)"')
_OF_STORES = {
    ", or pass adopt=True to add chainsched's tables to an application's database": "",
    ", and if it is your own, pass its connection=": "; try again when it has ended",
    "a SQLiteStore needs a file; for memory, use MemoryStore()": (
        'a store needs a file; for memory, give "--store memory"'
    ),
}


def reworded(text: str) -> str:
    """Not for what a module raises, whose author does write Python."""
    for python, plain in _OF_STORES.items():
        text = text.replace(python, plain)
    return _DIALECT.sub(r"\1 --dialect \2", text)


@contextmanager
def in_options() -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise Mistake(*(reworded(str(line)) for line in mistake.args)) from mistake
