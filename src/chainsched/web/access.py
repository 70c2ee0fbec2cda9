"""Who a request is from, and whether another site may have forged it."""

from collections.abc import Mapping
from contextlib import suppress
from hmac import compare_digest
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from werkzeug import Request

from chainsched.types import Level, Role

LEVELS: dict[Role, Level] = {"read": "info", "operator": "all"}
"""The dashboard's roles, and the levels of operations that they stand for."""
HOST_USER = "chainsched.user"
"""Where in the WSGI environment a mount puts the user that the host application has admitted."""
MIN_TOKEN = 16
MAX_NAME = 200

Given = str | Mapping[str, str] | None
"""One token, or several by their names."""
Verdict = Role | tuple[Role | Literal[False] | None, str] | Literal[False] | None


class User(NamedTuple):
    role: Role
    name: str


def named(role: Role, given: Given) -> Mapping[str, str]:
    return {f"the {role} token": given} if isinstance(given, str) else given or {}


def tokens_of(operator: Given, read: Given) -> dict[str, User]:
    """Check the tokens, and return whose each is."""
    users: dict[str, User] = {}
    roles: dict[Role, Given] = {"operator": operator, "read": read}
    for role, given in roles.items():
        for name, token in named(role, given).items():
            if not isinstance(name, str) or not name.strip() or name != _printable(name):
                raise ValueError(f"a token's name is 1 to {MAX_NAME} printable characters")
            if len(token or "") < MIN_TOKEN or not all("!" <= char <= "~" for char in token):
                raise ValueError(
                    f"{name}: a token needs at least {MIN_TOKEN} ASCII characters and no spaces; "
                    'make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
                )
            if token in users:
                raise ValueError(f"tokens must differ, but {users[token].name} and {name} do not")
            users[token] = User(role, name)
    return users


def find_token(tokens: Mapping[str, User], offered: str) -> str | None:
    text = offered.strip().encode(errors="replace")
    return next((token for token in tokens if compare_digest(token.encode(), text)), None)


def bearer_of(tokens: Mapping[str, User], request: Request) -> User | None:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    token = find_token(tokens, offered) if scheme.lower() == "bearer" else None
    return tokens[token] if token else None


def is_same_origin(request: Request) -> bool:
    """Go by the headers that browsers set, and that no page can."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    if origin := request.headers.get("Origin"):
        with suppress(ValueError):
            return urlsplit(origin).netloc == request.host
        return False
    return request.is_json  # no browser, then; and no form on another site can send JSON


def user_of(verdict: object) -> User | None:
    """Read what the host application's check has returned."""
    role, name = verdict if isinstance(verdict, tuple) and len(verdict) == 2 else (verdict, None)
    if role is None or role is False:
        return None
    if role not in ("operator", "read") or not isinstance(name, str | None):
        raise TypeError(
            'an access check returns "operator", "read", one of them with a name as in '
            f'("read", "night-shift"), or None, not {verdict!r}'
        )
    # Users choose their own names, and an odd one must not lock its owner out.
    return User(role, _printable(name or "").strip() or "a user of the application")


def _printable(name: str) -> str:
    return "".join(char if char.isprintable() else " " for char in name[:MAX_NAME])
