"""The mail that a simulated scheduler would have sent."""

import threading
from datetime import datetime
from email.message import EmailMessage

from chainsched.notify.letters import Digest, Notice, compose
from chainsched.notify.rules import Audience


class Rehearsal:
    """Gathers digests as an outbox does, but by the simulation's clock, and sends nothing."""

    def __init__(self, sender: str, interval: float) -> None:
        self._sender = sender
        self._interval = interval
        self._lock = threading.Lock()  # guards the mails, and their digests
        self._mails: dict[Audience, list[tuple[datetime, Digest]]] = {}

    def post(self, audience: Audience, notice: Notice, now: datetime) -> None:
        with self._lock:
            mails, moment = self._mails.setdefault(audience, []), now.timestamp()
            last = mails[-1][0].timestamp() if mails else float("-inf")
            if last <= moment:  # or else a digest is still gathering
                leaves = max(moment, last + self._interval)
                mails.append((datetime.fromtimestamp(leaves, now.tzinfo), Digest()))
            mails[-1][1].add(notice)

    def messages(self) -> list[EmailMessage]:
        with self._lock:
            mails = [(date, it, to) for to, own in self._mails.items() for date, it in own]
            mails.sort(key=lambda mail: mail[0].timestamp())
            return [compose(digest, self._sender, to, date) for date, digest, to in mails]
