"""Who is told of what."""

import re
from collections.abc import Iterable
from email.utils import formataddr, getaddresses
from typing import NamedTuple

from attrs import field, frozen

# A bare name is a local user, as in a crontab's MAILTO=root.
_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]+(@[\w.-]+)?", re.ASCII)


def addresses(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Check addresses that are given as a list, or as text with commas or semicolons."""
    texts = [given] if isinstance(given, str) else list(given or ())
    found = []
    for text in filter(None, (text.replace(";", ",").strip(" ,") for text in texts)):
        for name, address in getaddresses([text]):
            # The parser would quietly mend "ops at example" into one word.
            if not (text.isprintable() and address in text and _ADDRESS.fullmatch(address)):
                raise ValueError(f"{text!r} is no mail address, such as ops@example.com")
            found.append(formataddr((name, address)))
    return tuple(found)


class Audience(NamedTuple):
    to: tuple[str, ...] = ()
    cc: tuple[str, ...] = ()
    bcc: tuple[str, ...] = ()


@frozen
class MailRule:
    """Whom to mail, and on which endings. With no recipients, those of the general rule."""

    to: tuple[str, ...] = field(default=(), converter=addresses)
    cc: tuple[str, ...] = field(default=(), converter=addresses, kw_only=True)
    bcc: tuple[str, ...] = field(default=(), converter=addresses, kw_only=True)
    on_error: bool = field(default=True, kw_only=True)
    on_warning: bool = field(default=False, kw_only=True)
    """A run that logged a warning, and succeeded."""
    on_success: bool = field(default=False, kw_only=True)

    @property
    def audience(self) -> Audience:
        return Audience(self.to, self.cc, self.bcc)

    def wants(self, *, failed: bool, warned: bool) -> bool:
        return self.on_error if failed else self.on_success or (warned and self.on_warning)
