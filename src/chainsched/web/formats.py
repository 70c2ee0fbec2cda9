"""How the pages write times, durations, values and links."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from flask import g, url_for

from chainsched.support import counted

MAX_SHOWN = 100_000
UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
THINGS = {
    "entry": ("id",),
    "job": ("name",),
    "run": ("id",),
    "chain": ("name",),
    "order": ("chain", "id"),
}


def instant(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def clock(text: str) -> str:
    """In the scheduler's zone, and as short as today's date allows."""
    moment = datetime.fromisoformat(text).astimezone(g.now.tzinfo)
    if moment.date() == g.now.date():
        return f"{moment:%H:%M:%S}"
    year = f" {moment.year}" * (moment.year != g.now.year)
    return f"{moment:%a} {moment.day} {moment:%b}{year}, {moment:%H:%M}"


def minute(text: str) -> str:
    moment = datetime.fromisoformat(text).astimezone(g.now.tzinfo)
    return f"{moment:%a} {moment.day} {moment:%b, %H:%M}"


def wall(text: str) -> str:
    """In the zone that it came in, with the offset that tells a repeated hour apart."""
    moment = datetime.fromisoformat(text)
    seconds = ":%S" * bool(moment.second)
    return f"{moment:%a} {moment.day} {moment:%b %Y, %H:%M{seconds}} {text[-6:]}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    left = round(seconds)
    parts: list[tuple[int, str]] = []
    for unit, size in UNITS:
        if left >= size or parts:
            parts.append((left // size, unit))
            left %= size
    return " ".join(f"{number:,} {unit}" for number, unit in parts[:2] if number)


def relative(text: str) -> str:
    ahead = instant(text) - g.now.timestamp()
    for unit, size in UNITS:
        if abs(ahead) >= (1 if size == 1 else 1.5) * size:
            amount = f"{round(abs(ahead) / size):,} {unit}"
            return f"in {amount}" if ahead > 0 else f"{amount} ago"
    return "now"


def age(text: str) -> str:
    return relative(text).removesuffix(" ago") if instant(text) < g.now.timestamp() - 1 else "< 1 s"


def compact(number: int) -> str:
    for suffix, size in (("M", 1_000_000), ("k", 1000)):
        if number >= 10 * size:
            return f"{number // size}{suffix}"
    return str(number)


def pretty(value: object) -> str:
    text = ""
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        text += piece
        if len(text) > MAX_SHOWN:
            return f"{text[:MAX_SHOWN]}\n[the rest is left out; the JSON API has all of it]"
    return text


def run_url(run: dict[str, Any]) -> str:
    """The run of a chain is an order. One that never began has only its entry's explanation."""
    if run["order_number"]:
        return url_for("pages.order", number=run["order_number"])
    if run["entry"] and not run["started"] and "due" in run:
        return url_for("pages.entry", id=run["entry"], at=run["due"])
    return url_for("pages.run", id=run["id"])


def thing_url(about: list[str]) -> str | None:
    """An application may record actions on things of its own, which have no page."""
    kind, *names = about
    if len(keys := THINGS.get(kind, ())) != len(names) or not names:
        return None
    return url_for(f"pages.{kind}", **dict[str, Any](zip(keys, names, strict=True)))


FILTERS: dict[str, Callable[..., Any]] = {
    "age": age,
    "clock": clock,
    "compact": compact,
    "counted": counted,
    "duration": duration,
    "minute": minute,
    "number": "{:,}".format,
    "pretty": pretty,
    "relative": relative,
    "run_url": run_url,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "thing_url": thing_url,
    "wall": wall,
    "words": lambda text: text.replace("_", " "),
}
