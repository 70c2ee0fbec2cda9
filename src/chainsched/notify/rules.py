"""Who is told of what."""

from collections.abc import Iterable
from contextlib import suppress
from email.errors import HeaderParseError
from email.policy import SMTP
from typing import NamedTuple

from attrs import field, frozen


def addresses(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Check addresses that are given as a list, or as text with commas or semicolons."""
    texts = [given] if isinstance(given, str) else list(given or ())
    return tuple(address for text in texts for address in _parse(text))


def _parse(text: str) -> list[str]:
    # The parser trips over some text, such as "ops@".
    with suppress(HeaderParseError, IndexError, AttributeError):
        header = SMTP.header_factory("To", text.replace(";", ",").strip(" ,"))
        found = header.addresses
        # One defect is welcome: a bare name is a local user, as in MAILTO=root.
        flaws = [defect for defect in header.defects if "with no domain" not in str(defect)]
        if text.isprintable() and not flaws and all(it.addr_spec.isascii() for it in found):
            return [str(address) for address in found]
    raise ValueError(f"{text!r} is no mail address, such as ops@example.com")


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
