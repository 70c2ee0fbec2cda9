"""Ids and paths with `{name}` in them. What fills them in stays data."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from functools import lru_cache
from string import Formatter

from chainsched._values import near_miss, value_text

_NO_FILE_NAME = re.compile(r"\.{0,2}|.*[/\\\0].*", re.DOTALL)


@lru_cache(maxsize=1024)
def _parts(template: str) -> list[tuple[str, str | None, str | None, str | None]]:
    return list(Formatter().parse(template))


def names_in(template: str) -> set[str]:
    """Raise ValueError unless it is a template."""
    try:
        fields = [part[1:] for part in _parts(template) if part[1] is not None]
    except ValueError as error:
        raise ValueError(f'"{template}": {error}; write a brace itself twice') from None
    for name, form, conversion in fields:
        if not (name or "").isidentifier() or conversion or (form and name not in ("date", "due")):
            raise ValueError(
                f'"{template}" has a field that is no plain name; only the date and the due time '
                "take a format, as in {date:%Y%m%d}"
            )
        if form and "%" not in form:
            raise ValueError(f'"{template}" has the format "{form}"; write it like %Y%m%d')
    return {name for name, _, _ in fields if name}


def fill(template: str, values: Mapping[str, object], *, is_path: bool = False) -> str:
    text = ""
    for literal, name, form, _ in _parts(template):
        text += literal
        if name is None:
            continue
        if (value := values.get(name)) is None:
            hint = near_miss(name, values.keys() - {name}) or "; give the order that parameter"
            raise ValueError(f'"{template}" has {{{name}}}, which is unknown{hint}')
        if form and isinstance(value, date):
            text += format(value, form)
            continue
        word = value.isoformat() if isinstance(value, datetime) else value_text(value, name)
        if is_path and _NO_FILE_NAME.fullmatch(word):
            raise ValueError(f'"{template}" cannot take {word!r:.80} as {{{name}}}: no file name')
        text += word
    return text
