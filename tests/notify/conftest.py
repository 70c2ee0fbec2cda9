import ssl
from contextlib import ExitStack
from email import message_from_bytes, policy
from queue import Queue

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from postgres_server import free_port


class Postbox:
    """A mail server on loopback, which is down until it is opened."""

    def __init__(self, stack, folder):
        self._stack = stack
        self.mail = Queue()
        self.cafile = folder / "ca.pem"
        self.port = free_port()

    def open(self, security="none", name="127.0.0.1"):
        options = {}
        if security != "none":
            authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert(name).configure_cert(tls)
            authority.cert_pem.write_to_path(self.cafile)
            options = {"ssl_context" if security == "tls" else "tls_context": tls}
        server = Controller(self, "127.0.0.1", self.port, authenticator=self._admit, **options)
        server.start()
        self._stack.callback(server.stop)
        return self

    def next(self):
        return self.mail.get(timeout=20)

    def _admit(self, server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == b"right-password", handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 no such mailbox"
        if address.startswith("full@"):
            return "452 mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        self.mail.put(message)
        return "250 OK"


@pytest.fixture
def postbox(tmp_path):
    with ExitStack() as stack:
        yield Postbox(stack, tmp_path)
