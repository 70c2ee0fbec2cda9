"""Jenkins's `H`: a value of a field that depends on a seed, and on nothing else."""

import re
from hashlib import sha256

from chainsched.triggers import fields
from chainsched.triggers.fields import Field, FieldError, Range

_TERM = re.compile(r"(?a)H(?:\((\w+)-(\w+)\))?(?:/(\d+))?")


def chosen(field: Field, text: str, seed: str | None) -> str:
    """Return the field with values in place of each H: with no seed, all that it may stand for."""
    return ",".join(
        _values(field, _span(field, word), seed) if word.startswith("H") else word
        for word in text.split(",")
    )


def _span(field: Field, word: str) -> Range:
    if field is fields.YEAR:
        raise FieldError("a year cannot be H", "; name the years")
    if not (match := _TERM.fullmatch(word)):
        raise field.unreadable(word, "; write it like H, H/2, H(1-5) or H(1-5)/2")
    if match[1]:
        first, last = field.number(match[1]), field.number(match[2])
    elif field is fields.MONTHDAY:
        first, last = 1, 28  # the days that every month has
    else:
        everything = fields.whole(field)
        first, last = field.low, field.low + everything.last - everything.first
    if first > last:
        raise FieldError(f"{field.name} {word} runs backwards", "; put the lower value first")
    step, size = int(match[3] or 1), last - first + 1
    if not 1 <= step <= size:
        raise FieldError(f"{field.name} step {step} is out of range 1-{size}")
    return Range(first, last, step)


def _values(field: Field, span: Range, seed: str | None) -> str:
    first, last, step = span
    if seed is None or first == last:
        return f"{first}-{last}"

    from croniter import croniter

    # croniter's releases differ on a step that leaves one value, and none is needed for that.
    term = f"H({first}-{last})" + (f"/{step}" if 1 < step <= last - first else "")
    # Its own hash ties the hour to the minute, so that "H H" would reach 240 of a day's minutes.
    digest = sha256(f"{field.name} {seed}".encode(errors="backslashreplace")).digest()
    # The values of every field are also minutes.
    return ",".join(map(str, croniter.expand(f"{term} * * * *", hash_id=digest)[0][0]))
