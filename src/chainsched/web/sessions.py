"""Browsers that have signed in with a token."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from itsdangerous import BadSignature, TimestampSigner
from werkzeug import Request, Response

from chainsched import Scheduler, StoreError
from chainsched.web.access import User

SESSION_SECONDS = 12 * 3600
COOKIE_SECONDS = 7 * 86400
"""The cookie outlasts its session, so that the sign-in page can say that one has ended."""
ENDED = "ended"


class Session(NamedTuple):
    id: str
    user: User


class Sessions:
    """A cookie is signed with a token, and counts while the audit trail has its sign-in alone.

    So a store that has lost its records, as one in memory does, ends sessions and revives none.
    """

    def __init__(self, scheduler: Scheduler, tokens: Mapping[str, User]) -> None:
        self._scheduler = scheduler
        self._tokens = tokens
        self._leaving: set[Session] = set()
        """Those that have signed out, which the store has yet to hear."""

    def claimed_by(self, request: Request) -> Session | None:
        """Return the session of a genuine cookie that is young enough. It may have been closed."""
        cookie = request.cookies.get(_cookie_name(request), "")
        for token, user in self._tokens.items():
            with suppress(BadSignature):
                return _session(_signer(token).unsign(cookie, SESSION_SECONDS), user)
        return None

    def is_open(self, session: Session) -> bool:
        is_open = session not in self._leaving and self._is_open_in_store(session)
        if is_open:  # so the store answers
            self._record_sign_outs()
        return is_open

    def open(self, token: str) -> str:
        """Return the new session's cookie."""
        secret = secrets.token_hex(16).encode()
        self._record("sign_in", _session(secret, self._tokens[token]))
        return _signer(token).sign(secret).decode()

    def close(self, session: Session) -> bool:
        """Return whether the store has it. If not, it is told once it answers again."""
        self._leaving.add(session)
        self._record_sign_outs()
        return session not in self._leaving

    def _is_open_in_store(self, session: Session) -> bool:
        records = self._scheduler.audit.list(about=("session", session.id), limit=2)
        return [record.action for record in records] == ["sign_in"]

    def _record_sign_outs(self) -> None:
        with suppress(StoreError):
            for session in self._leaving.copy():
                if self._is_open_in_store(session):
                    self._record("sign_out", session)
                self._leaving.discard(session)

    def _record(self, action: str, session: Session) -> None:
        who, about = session.user.name, ("session", session.id)
        with self._scheduler.audit.recording(action, who=who, via="dashboard", about=about):
            pass


def has_cookie(request: Request) -> bool:
    return _cookie_name(request) in request.cookies


def set_cookie(request: Request, response: Response, value: str) -> None:
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=COOKIE_SECONDS,
        path=request.script_root or "/",
        secure=request.is_secure or request.headers.get("Origin", "").startswith("https:"),
        httponly=True,
        samesite="Lax",
    )


def _session(secret: bytes, user: User) -> Session:
    """Readers see the id in the audit trail, and must not be able to make a cookie of it."""
    return Session(sha256(secret).hexdigest()[:32], user)


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, salt="chainsched.web.session", digest_method=sha256)


def _cookie_name(request: Request) -> str:
    """Browsers share cookies among a host's ports and paths, where other dashboards may be."""
    place = request.host + request.script_root
    return f"chainsched-{sha256(place.encode()).hexdigest()[:8]}"
