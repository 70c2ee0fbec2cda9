"""What all operations share: levels, errors, and the checking of arguments."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from attrs import asdict

import chainsched
from chainsched._pacing import give_way
from chainsched.operations.plain import plain
from chainsched.support import FILE_PARAM, folded, near_miss, one_of
from chainsched.types import Level

LEVELS: tuple[Level, ...] = get_args(Level)
NEEDS: dict[str, Level] = {}
"""Each operation's name, with the level that it needs. Those that need "info" change nothing."""
MAX_PAGE = 200
TRAIL = 20
PRIVATE = ("params", "payload", "data", "numbers")
"""Arguments that may be secret or large, whose values stay out of the audit trail."""
MAX_TEXT = 1000
WEB_PORT = 8470
"""The dashboard's default. It is here so that it can be named without the extra `web`."""

Data = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

About = tuple[str, ...]

_KINDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    dict: "an object",
    list: "a list",
}
_CONTROL = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff]")
_REASON = Parameter("reason", Parameter.KEYWORD_ONLY, default=None, annotation=str | None)


class OperationError(Exception):
    """Its text is meant for the operator."""

    kind: str
    http_status: int


class Refused(OperationError):
    """The caller is not allowed to."""

    kind, http_status = "refused", 403


class NotFound(OperationError):
    """There is no such thing, or no such operation."""

    kind, http_status = "not_found", 404


class BadInput(OperationError):
    """An argument is missing or wrong."""

    kind, http_status = "bad_input", 400


class Unavailable(OperationError):
    """The store is locked, full or out of reach."""

    kind, http_status = "unavailable", 503


class Base:
    def __init__(
        self,
        scheduler: "chainsched.Scheduler",
        level: Level = "info",
        *,
        who: str = "the application",
        via: str = "python",
    ) -> None:
        """`who` and `via` go into the audit trail."""
        one_of(level, "level", LEVELS)
        self._scheduler, self._who, self._via = scheduler, who, via
        self.level: Level = level

    def may(self, name: str) -> bool:
        """Say whether this level allows the operation."""
        return LEVELS.index(self.level) >= LEVELS.index(NEEDS[name])

    def _params(self, params: Data | None, known: Data | None = None) -> Data | None:
        """A sink moves or deletes the file that they name, so that may not be just any."""
        given = (params or {}).get(FILE_PARAM)
        if given is None or given == (known or {}).get(FILE_PARAM):
            return params
        path, chains = Path(str(given)), self._scheduler.chains.values()
        folders: list[Path | None] = [
            source.directory for chain in chains for source in chain.sources
        ]
        folders += [getattr(node, "move_to", None) for chain in chains for node in chain.nodes]
        is_plain = path.is_absolute() and path.name != ".."
        if not is_plain or path.parent.resolve() not in {it.resolve() for it in folders if it}:
            raise Refused(
                f"{FILE_PARAM} must be the whole path of a file in a directory that one of this "
                "process's chains watches or moves files to; for another, use the command line"
            )
        return params

    def _time(self, text: str | None, what: str) -> datetime | None:
        return None if text is None else read_time(text, what, self._scheduler.now())

    def _entry_time(self, text: str, what: str) -> datetime:
        """One with no offset stays naive, as the entry knows its own zone."""
        now = self._scheduler.now()
        return now if text == "now" else read_time(text, what, now.replace(tzinfo=None))

    def _day_or_time(self, text: str, what: str) -> date:
        """A bare date stays one, as only the entry knows its time of day."""
        moment = self._entry_time(text, what)
        try:
            return date.fromisoformat(text)
        except ValueError:
            return moment

    def _thing(self, kind: str, *names: str) -> About:
        """A job has one trail, whether it is called by its name or as in the history."""
        if kind == "job" and names:
            return kind, self._scheduler.job_names().get(names[0], names[0])
        return kind, *names

    def _trail(self, *thing: str) -> list[Data]:
        actions = self._scheduler.audit.list(about=self._thing(*thing), limit=TRAIL)
        return [asdict(action) for action in actions]

    def _audited(self, name: str, about: About, values: Data, act: Callable[[], Data]) -> Data:
        kind, *names = about
        thing = self._thing(kind, *filter(None, map(values.get, names)))
        details = {k: "..." if k in PRIVATE else v for k, v in values.items() if v is not None}
        reason = details.pop("reason", None)
        with self._scheduler.audit.recording(
            name, who=self._who, via=self._via, about=thing, details=details, reason=reason
        ) as recording:
            data = act()
            recording.changed, recording.result = data["changed"], data["message"]
            recording.things += data.pop("_things", ())
        if "audit" in data:  # which was read before this action's outcome was known
            data["audit"] = self._trail(*thing)
        return data


def operation(level: Level, about: About = ()) -> Callable[[F], F]:
    """Check the caller's level, and the arguments by their annotations; make the result plain.

    An action is `about` a kind of thing, which the given arguments name. It also takes a `reason`,
    goes into the audit trail, and returns what `done` does.
    """

    def decorate(method: F) -> F:
        name, form = method.__name__, signature(method)
        NEEDS[name] = level
        if about:
            form = form.replace(parameters=[*form.parameters.values(), _REASON])

        @wraps(method)
        def checked(self: Base, /, *args: Any, **kwargs: Any) -> Any:
            if not self.may(name):
                raise Refused(f'{name} needs the level "{level}", and yours is "{self.level}"')
            give_way()
            try:
                values = _bound(name, form, (self, *args), kwargs)
                act = partial(method, self, **{k: v for k, v in values.items() if k != "reason"})
                is_audited = about and not values.get("dry_run")
                return plain(
                    self._audited(name, about, values, act) if is_audited else _public(act())
                )
            except KeyError as error:
                raise NotFound(*error.args) from error
            except chainsched.StoreError as error:
                raise Unavailable(str(error)) from error
            except (TypeError, ValueError, OverflowError) as error:
                raise BadInput(str(error)) from error

        vars(checked)["__signature__"] = form
        return cast(F, checked)

    return decorate


def done(changed: object, did: str, or_else: str = "", **data: Any) -> Data:
    """Return an action's result, with a `message` of what it has really done."""
    return {**data, "changed": bool(changed), "message": did if changed else or_else}


def when(moment: datetime) -> str:
    return moment.strftime(f"%Y-%m-%d %H:%M{':%S' * bool(moment.second)} %Z").strip()


def _public(data: Data) -> Data:
    return {name: value for name, value in data.items() if not name.startswith("_")}


def _bound(name: str, form: Signature, args: tuple[Any, ...], kwargs: Data) -> Data:
    for given in kwargs:
        if given not in form.parameters:
            raise BadInput(
                f'{name} takes no "{given[:80]}"{near_miss(given[:80], form.parameters)}'
            )
    _, *values = form.bind_partial(*args, **kwargs).arguments.items()
    for it in list(form.parameters.values())[1:]:
        if it.default is it.empty and dict(values).get(it.name) in (None, ""):
            raise BadInput(f"{it.name} is required, and was left blank")
    return {k: _checked(k, v, form.parameters[k].annotation) for k, v in values}


_UNIONS: tuple[Any, ...] = (Union, UnionType)


def _checked(name: str, value: Any, annotation: Any) -> Any:
    if annotation is Any:
        return value
    options = get_args(annotation) if get_origin(annotation) in _UNIONS else (annotation,)
    # The scheduler itself knows best how to refuse a wrong word.
    kinds = [str if get_origin(it) is Literal else get_origin(it) or it for it in options]
    if int in kinds and isinstance(value, str) and value.removeprefix("-").isdecimal():
        value = int(value[:20])
    if bool in kinds and value in ("true", "false"):
        value = value == "true"
    if type(value) not in kinds:
        raise BadInput(f"{name} must be {_KINDS[kinds[0]]}, not {value!r:.80}")
    if type(value) is int and abs(value) >= 2**31:
        raise BadInput(f"{name} is too large")
    if type(value) is str and len(value) > MAX_TEXT:
        raise BadInput(f"{name} must be up to {MAX_TEXT:,} characters, and has {len(value):,}")
    if type(value) is str and (control := _CONTROL.search(value)):
        raise BadInput(f"{name} must be one line of printable text, and has {control[0]!a} in it")
    return value


def read_time(text: str, what: str, now: datetime) -> datetime:
    """Read "now", or an ISO 8601 time, which is in `now`'s zone unless it has an offset."""
    try:
        moment = now if text == "now" else datetime.fromisoformat(" ".join(text.split()))
    except ValueError:
        raise BadInput(f'{what} must be a time such as "2027-03-01 14:30", not {text!r}') from None
    if not 1970 < moment.year < 3000:
        raise BadInput(f"{what} must be in the years 1971 to 2999, not {text!r}")
    return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)


def page(limit: int, offset: int = 0) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"limit must be 1 to {MAX_PAGE}, not {limit}")
    if offset < 0:
        raise BadInput(f"offset must be 0 or more, not {offset}")


def matching(names: Data, search: str | None, title: Callable[[Any], str | None]) -> list[str]:
    """Return in order the names that have `search` in them, or in their things' titles."""
    part = folded(search or "")
    return sorted(
        it for it in names if part in folded(it) or part in folded(title(names[it]) or "")
    )


def known(name: str, what: str, names: Data) -> Any:
    if name not in names:
        raise NotFound(f'there is no {what} "{name}"{near_miss(name, names)}')
    return names[name]
