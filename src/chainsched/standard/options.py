"""Checks of the values that several of these tasks take."""

import os
import re
from datetime import timedelta
from pathlib import PurePath

from chainsched import support

StrPath = str | os.PathLike[str]
Regex = str | re.Pattern[str]
Duration = float | timedelta


def checked_path(path: StrPath, what: str) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str or a path, not {path!r}")
    if not text.strip() or re.search(r"[\0\r\n]", text):
        raise ValueError(f'{what} is {text!r}, which is no path; the current directory is "."')
    return text


def remote_template(path: StrPath, what: str) -> str:
    """A server knows only slashes, also where a `Path` is written with backslashes."""
    return checked_template(path.as_posix() if isinstance(path, PurePath) else path, what)


def checked_regex(regex: Regex) -> re.Pattern[str]:
    pattern = support.checked_regex(regex)
    if pattern is None or not pattern.pattern:  # as an unset variable leaves it
        raise ValueError('regex is empty; for every file write "."')
    return pattern


def checked_flag(value: bool, what: str) -> bool:
    if not isinstance(value, bool):  # "no" would count as true
        raise TypeError(f"{what} must be True or False, not {value!r}")
    return value


def checked_template(path: StrPath, what: str) -> str:
    """Return a path that `format(date=...)` fills in. A path object has no fields."""
    text = checked_path(path, what)
    if not isinstance(path, str):
        return escaped(text)
    if re.search(r"[{}]", re.sub(r"\{\{|\}\}|\{date(:[^{}]*%[^{}]*)?\}", "", text)):
        raise ValueError(
            f'{what} is "{text}", and its only field can be the date, as in {{date}} or '
            "{date:%Y%m%d}; write a brace itself twice"
        )
    return text


def local_template(path: StrPath, what: str) -> str:
    """The same, from the working directory as it is now."""
    return os.path.join(escaped(os.getcwd()), checked_template(path, what))


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
