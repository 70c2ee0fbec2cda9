"""What all operations share: levels, errors, and the checking of arguments."""

from collections.abc import Callable
from datetime import date, datetime
from functools import wraps
from inspect import signature
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import chainsched
from chainsched._pacing import give_way
from chainsched.operations.plain import plain
from chainsched.support import near_miss
from chainsched.types import Level

LEVELS: tuple[Level, ...] = get_args(Level)
NEEDS: dict[str, Level] = {}
"""Each operation's name, with the level that it needs. Those that need "info" change nothing."""
MAX_PAGE = 200
MAX_OFFSET = 10_000
MAX_TEXT = 1000
WEB_PORT = 8470
"""The dashboard's default. It is here so that it can be named without the extra `web`."""

Data = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

_KINDS = {str: "text", int: "a whole number", bool: "true or false", dict: "an object"}


class OperationError(Exception):
    """Its text is meant for the operator."""

    kind: str
    http_status: int


class Refused(OperationError):
    kind, http_status = "refused", 403


class NotFound(OperationError):
    kind, http_status = "not_found", 404


class BadInput(OperationError):
    kind, http_status = "bad_input", 400


class Unavailable(OperationError):
    """The store is locked, full or out of reach."""

    kind, http_status = "unavailable", 503


class Base:
    def __init__(self, scheduler: "chainsched.Scheduler", level: Level = "info") -> None:
        if level not in LEVELS:
            raise ValueError(f"level is {level!r}, not one of {', '.join(LEVELS)}")
        self._scheduler = scheduler
        self.level: Level = level

    def may(self, name: str) -> bool:
        """Say whether this level allows the operation."""
        return LEVELS.index(self.level) >= LEVELS.index(NEEDS[name])

    def _time(self, text: str | None, what: str) -> datetime | None:
        return None if text is None else read_time(text, what, self._scheduler.now())

    def _day_or_time(self, text: str, what: str) -> date:
        """A bare date stays one, as only the entry knows its zone and its time of day."""
        moment = read_time(text, what, self._scheduler.now())
        try:
            return date.fromisoformat(text)
        except ValueError:
            return moment


def operation(level: Level) -> Callable[[F], F]:
    """Check the caller's level, and the arguments by their annotations; make the result plain."""

    def decorate(method: F) -> F:
        name, form = method.__name__, signature(method)
        NEEDS[name] = level

        @wraps(method)
        def checked(self: Base, /, *args: Any, **kwargs: Any) -> Any:
            if not self.may(name):
                raise Refused(f'{name} needs the level "{level}", and yours is "{self.level}"')
            give_way()
            try:
                _, *given = form.bind(self, *args, **kwargs).arguments.items()
                values = {k: _checked(k, v, form.parameters[k].annotation) for k, v in given}
                return plain(method(self, **values))
            except KeyError as error:
                raise NotFound(*error.args) from error
            except chainsched.StoreError as error:
                raise Unavailable(str(error)) from error
            except (TypeError, ValueError, OverflowError) as error:
                raise BadInput(str(error)) from error

        return cast(F, checked)

    return decorate


_UNIONS: tuple[Any, ...] = (Union, UnionType)


def _checked(name: str, value: Any, annotation: Any) -> Any:
    if annotation is Any:
        return value
    options = get_args(annotation) if get_origin(annotation) in _UNIONS else (annotation,)
    # The scheduler itself knows best how to refuse a wrong word.
    kinds = [str if get_origin(it) is Literal else get_origin(it) or it for it in options]
    if int in kinds and isinstance(value, str) and value.removeprefix("-").isdecimal():
        value = int(value[:20])
    if type(value) not in kinds:
        raise BadInput(f"{name} must be {_KINDS[kinds[0]]}, not {value!r:.80}")
    if type(value) is int and abs(value) >= 2**31:
        raise BadInput(f"{name} is too large")
    if type(value) is str and not (len(value) <= MAX_TEXT and value.isprintable()):
        raise BadInput(f"{name} must be up to {MAX_TEXT:,} printable characters")
    return value


def read_time(text: str, what: str, now: datetime) -> datetime:
    """Read "now", or an ISO 8601 time, which is in `now`'s zone unless it has an offset."""
    try:
        moment = now if text == "now" else datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f'{what} must be a time such as "2027-03-01 14:30", not {text!r}') from None
    if not 1970 < moment.year < 3000:
        raise BadInput(f"{what} must be in the years 1971 to 2999, not {text!r}")
    return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)


def page(limit: int, offset: int = 0, *, or_else: str | None = None) -> None:
    """Where far pages are dear, `or_else` says how to get at their rows."""
    if not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"limit must be 1 to {MAX_PAGE}, not {limit}")
    if offset < 0:
        raise BadInput(f"offset must be 0 or more, not {offset}")
    if or_else and offset > MAX_OFFSET:
        raise BadInput(f"offset must be at most {MAX_OFFSET:,}; {or_else}")


def known(name: str, what: str, names: Data) -> Any:
    if name not in names:
        raise NotFound(f'there is no {what} "{name}"{near_miss(name, names)}')
    return names[name]
