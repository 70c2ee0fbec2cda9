"""What a mail says: one notice in full, or a digest of many."""

from collections import Counter
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import make_msgid
from socket import gethostname
from textwrap import indent

from attrs import frozen

from chainsched.notify.rules import Audience
from chainsched.support import printable

MAX_TOPICS = 100
KEPT_PER_TOPIC = 5
DIGEST_LOG = 2000
MAX_SUBJECT = 200
OTHERS = "other jobs ended"


@frozen
class Notice:
    topic: str
    """The job and its ending, as in "backup failed". A digest counts notices by it."""
    facts: str
    log: str


class Digest:
    """Notices for one audience. It keeps the first few of each topic, and counts all."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.kept: dict[str, list[Notice]] = {}

    def add(self, notice: Notice) -> None:
        if notice.topic not in self.kept and len(self.kept) >= MAX_TOPICS:
            self.counts[OTHERS] += 1
            return
        self.counts[notice.topic] += 1
        kept = self.kept.setdefault(notice.topic, [])
        if len(kept) < KEPT_PER_TOPIC:
            kept.append(notice)

    def absorb(self, later: "Digest") -> None:
        for topic, count in later.counts.items():
            kept = later.kept.get(topic, [])
            for notice in kept:
                self.add(notice)
            self.counts[topic if topic in self.kept else OTHERS] += count - len(kept)

    def summary(self) -> str:
        return ", ".join(
            topic if count == 1 else f"{topic} {count:,} times"
            for topic, count in self.counts.most_common()
            if count
        )


def compose(digest: Digest, sender: str, audience: Audience, date: datetime) -> EmailMessage:
    notices = [notice for kept in digest.kept.values() for notice in kept]
    if (total := digest.counts.total()) == 1:
        subject, body = notices[0].topic, f"{notices[0].facts}\n\n{notices[0].log}"
    else:
        subject, body = f"Digest of {total:,}: {digest.summary()}", _digest_text(digest, notices)
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    # A header would decode "=?...?=", which may spell a line break.
    message["Subject"] = f"[chainsched] {printable(subject)}".replace("=?", "= ?")[:MAX_SUBJECT]
    message["From"] = sender
    for header, recipients in zip(("To", "Cc", "Bcc"), audience, strict=True):
        if recipients:
            message[header] = ", ".join(recipients)
    message["Date"] = date
    message["Message-ID"] = make_msgid(domain=gethostname())
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(body.encode(errors="backslashreplace").decode())
    return message


def _digest_text(digest: Digest, notices: list[Notice]) -> str:
    parts = [
        "\n".join(f"{count:>7,}  {topic}" for topic, count in digest.counts.most_common() if count)
    ]
    if left_out := digest.counts.total() - len(notices):
        parts.append(f"{left_out:,} of these are only counted here; the history has them all.")
    for notice in notices:
        log = notice.log if len(notice.log) <= DIGEST_LOG else f"...{notice.log[-DIGEST_LOG:]}"
        parts.append(f"== {notice.topic}\n{notice.facts}\n\n{indent(log, '    ')}".rstrip())
    return "\n\n".join(parts)
