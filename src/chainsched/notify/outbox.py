"""Mail that waits to be sent, and the thread that sends it."""

import atexit
import logging
import os
import threading
import time
from contextlib import suppress
from datetime import datetime
from email.message import EmailMessage
from email.utils import parseaddr
from typing import Protocol
from weakref import WeakSet

from chainsched.notify.letters import Digest, Notice, compose
from chainsched.notify.rules import Audience
from chainsched.notify.smtp import concerns_one_mail, is_worth_retrying, put_off

RETRY_DELAY = 30.0

logger = logging.getLogger("chainsched.notify")


class Transport(Protocol):
    def send(self, message: EmailMessage) -> None:
        """Deliver the message. After an OSError it is offered again."""


class Outbox:
    """Sends each audience one mail per `interval` at most, with all that has gathered."""

    def __init__(self, transport: Transport, sender: str, interval: float) -> None:
        self._transport = transport
        self._sender = sender
        self._interval = interval
        self._is_closed = False
        self.problem: str | None = None
        self.start_afresh()
        _outboxes.add(self)

    def start_afresh(self) -> None:
        self._changed = threading.Condition()  # guards the next three; never held while sending
        self._digests: dict[Audience, Digest] = {}
        self._quiet_until: dict[Audience, float] = {}
        self._has_thread = False
        self._sending = threading.RLock()  # so that a flush waits for the mail that is on its way

    def post(self, audience: Audience, notice: Notice) -> None:
        with self._changed:
            self._digests.setdefault(audience, Digest()).add(notice)
            self._rouse()
        if self._is_closed:
            self.close()  # at exit, the scheduler may well stop after its mailer

    def flush(self) -> bool:
        with self._sending:
            with self._changed:
                audiences = list(self._digests)
            is_done = True
            for audience in audiences:
                if error := self._deliver(audience):
                    if not concerns_one_mail(error):
                        return False  # each of the others would wait for the same time-out
                    is_done = False
            return is_done

    def hand_over(self) -> None:
        """Flush, unless the server has just failed: each caller would wait for its time-out."""
        with self._sending:
            if self.problem is None:
                self.flush()

    def close(self) -> None:
        self._is_closed = True
        if self.flush():
            return
        with self._changed:
            lost, self._digests = self._digests, {}
            self._changed.notify()
        for digest in lost.values():
            logger.error("this mail was never sent: %s", digest.summary())

    def _rouse(self) -> None:
        self._changed.notify()
        if not (self._has_thread or self._is_closed):
            with suppress(RuntimeError):  # the interpreter is exiting, and will close the outbox
                threading.Thread(target=self._work, name="chainsched-mail", daemon=True).start()
                self._has_thread = True

    def _work(self) -> None:
        while audience := self._next_due():
            with self._sending:
                # A flush may have come first.
                if self._quiet_until.get(audience, 0) <= time.monotonic():
                    self._deliver(audience)

    def _next_due(self) -> Audience | None:
        with self._changed:
            while self._digests:
                audience = min(self._digests, key=lambda it: self._quiet_until.get(it, 0))
                delay = self._quiet_until.get(audience, 0) - time.monotonic()
                if delay <= 0:
                    return audience
                self._changed.wait(min(delay, threading.TIMEOUT_MAX))
            self._has_thread = False
            return None

    def _deliver(self, audience: Audience) -> Exception | None:
        """Return the error for which the audience's digest is kept, if it is."""
        with self._changed:
            digest = self._digests.pop(audience, None)
            self._changed.notify()
        if digest is None:
            return None
        error = self._send(digest, audience)
        with self._changed:
            pause = RETRY_DELAY if error else self._interval
            self._quiet_until[audience] = time.monotonic() + pause
            if error:
                if later := put_off(error):
                    self._quiet_until[audience] = time.monotonic() + self._interval
                    audience = _only(audience, later)
                    self._quiet_until[audience] = time.monotonic() + pause
                digest.absorb(self._digests.get(audience, Digest()))
                self._digests[audience] = digest
                self._rouse()
        return error

    def _send(self, digest: Digest, audience: Audience) -> Exception | None:
        try:
            self._transport.send(
                compose(digest, self._sender, audience, datetime.now().astimezone())
            )
        except Exception as error:
            known, self.problem = self.problem, f"{type(error).__name__}: {error}"
            if not (is_worth_retrying(error) or put_off(error)):
                logger.error("this mail was refused: %s: %s", digest.summary(), self.problem)
                return None
            if self.problem != known:
                logger.error("mail is kept until %r takes it: %s", self._transport, self.problem)
            return error
        self.problem = None
        return None


def _only(audience: Audience, addresses: tuple[str, ...]) -> Audience:
    to, cc, bcc = (tuple(it for it in part if parseaddr(it)[1] in addresses) for part in audience)
    return Audience(to, cc, bcc)


_outboxes: WeakSet[Outbox] = WeakSet()


@atexit.register
def _close_all() -> None:
    for outbox in list(_outboxes):
        outbox.close()


def _leave_mail_to_the_parent() -> None:
    for outbox in _outboxes:
        outbox.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_mail_to_the_parent)
