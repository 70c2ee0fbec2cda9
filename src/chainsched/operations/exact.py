"""Reading an operator's JSON without changing a number in it."""

import json
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from chainsched.operations.base import BadInput


def read_json(text: str | bytes, what: str) -> Any:
    """Parse JSON, and refuse a number that would be written back with another value."""
    try:
        return json.loads(text, parse_float=_float, parse_int=_int, parse_constant=_refuse)
    except RecursionError:
        raise BadInput(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise BadInput(f"{what} is not valid JSON: {error}") from None


def _float(written: str) -> float:
    with suppress(InvalidOperation):  # an exponent that is beyond Decimal too
        if Decimal(repr(number := float(written))) == Decimal(written):
            return number
    return _refuse(written)


def _int(written: str) -> int:
    try:
        return int(written)
    except ValueError:  # Python converts only so many digits
        _refuse(written)


def _refuse(written: str) -> NoReturn:
    shown = written if len(written) <= 60 else f"{written[:60]}..."
    raise BadInput(f"the number {shown} cannot be kept exactly; put it in quotes, as text")
