"""The way to a mail server."""

import os
import smtplib
import ssl
from contextlib import closing, suppress
from datetime import timedelta
from email.message import EmailMessage

from chainsched.support import one_of, seconds
from chainsched.types import MailSecurity

PORTS: dict[MailSecurity, int] = {"starttls": 587, "tls": 465, "none": 25}


class MailServer:
    """An SMTP server. Its certificate must be valid for `host`, by the system's or by `cafile`."""

    def __init__(
        self,
        host: str,
        port: int | None = None,
        *,
        security: MailSecurity = "starttls",
        user: str | None = None,
        password: str | None = None,
        cafile: str | os.PathLike[str] | None = None,
        timeout: float | timedelta = 10,
    ) -> None:
        if not host:
            raise ValueError("the mail server's host is empty")
        one_of(security, "security", PORTS)
        if (user is None) != (password is None):
            raise ValueError("a mail server takes both user and password, or neither")
        if password is not None and security == "none":
            raise ValueError('security="none" would send the password in the clear; use "starttls"')
        if not f"{user}{password}".isascii():  # smtplib's own error would quote the password
            raise ValueError("the mail server's user and password must be ASCII")
        self.host = host
        self.port = port or PORTS[security]
        self.security: MailSecurity = security
        self._login = None if user is None or password is None else (user, password)
        self._tls = ssl.create_default_context(cafile=cafile and os.fspath(cafile))
        self._timeout = seconds(timeout, "timeout", positive=True)

    def send(self, message: EmailMessage) -> None:
        """Deliver a message, or raise OSError. Those who were not refused have got it even so."""
        with closing(self._connect()) as smtp:
            if self.security == "starttls":
                smtp.starttls(context=self._tls)
            if self._login:
                smtp.login(*self._login)
            refused = smtp.send_message(message)
            with suppress(OSError):  # the mail is delivered, however the server says goodbye
                smtp.quit()
            if refused:
                raise PartlyRefused(refused)

    def _connect(self) -> smtplib.SMTP:
        if self.security == "tls":
            return smtplib.SMTP_SSL(self.host, self.port, timeout=self._timeout, context=self._tls)
        return smtplib.SMTP(self.host, self.port, timeout=self._timeout)

    def __repr__(self) -> str:
        return f"MailServer({self.host!r}, {self.port}, security={self.security!r})"


class PartlyRefused(smtplib.SMTPRecipientsRefused):
    """Some of the recipients were refused, and the others have the message."""


def put_off(error: Exception) -> tuple[str, ...]:
    """Return the recipients who should be tried again, after the others have got the mail."""
    refused = error.recipients.items() if isinstance(error, PartlyRefused) else ()
    return tuple(sorted(address for address, (code, _) in refused if code < 500))


def concerns_one_mail(error: Exception) -> bool:
    """Whether the server is there, and may well take a mail to other recipients."""
    return isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError)


def is_worth_retrying(error: Exception) -> bool:
    """A refused message stays refused; a refused connection or login may well be mended."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        is_for_now = any(code < 500 for code, _ in error.recipients.values())
        return is_for_now and not isinstance(error, PartlyRefused)
    if isinstance(error, smtplib.SMTPDataError | smtplib.SMTPSenderRefused):
        return error.smtp_code < 500
    return isinstance(error, OSError)
