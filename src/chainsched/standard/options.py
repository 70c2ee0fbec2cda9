"""Checks of the values that several of these tasks take."""

import os
import re
from datetime import timedelta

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


def checked_regex(regex: Regex) -> re.Pattern[str]:
    text = getattr(regex, "pattern", regex)
    if not isinstance(text, str):
        raise TypeError(f"regex must be a str or a pattern compiled from one, not {regex!r}")
    if not text:  # as an unset variable leaves it
        raise ValueError('regex is empty; for every file write "."')
    try:
        return re.compile(regex)
    except re.error as error:
        raise ValueError(
            f'regex "{text}" is no regular expression: {error}; for "*.csv" write "\\.csv$"'
        ) from None


def checked_flag(value: bool, what: str) -> bool:
    if not isinstance(value, bool):  # "no" would count as true
        raise TypeError(f"{what} must be True or False, not {value!r}")
    return value
