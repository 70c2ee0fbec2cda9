"""Where a server is, how it is trusted, and how to log in."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Literal

from chainsched import TaskContext
from chainsched.standard.connection import Connection
from chainsched.standard.folder import Folder
from chainsched.standard.options import Duration, StrPath, checked_path
from chainsched.support import one_of, seconds

_SCHEMES = {"starttls": "ftpes", "tls": "ftps", "none": "ftp"}


class Server:
    """It holds only plain values, so that it can go to a worker process."""

    def __init__(
        self, scheme: str, host: str, port: int, user: str, timeout: Duration, *secrets: str | None
    ) -> None:
        # The value is not shown, as a URL may hold a password.
        if not (
            isinstance(host, str)
            and re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", host)
        ):
            raise ValueError('host must be only a name or an address, such as "files.example.com"')
        if type(port) is not int or not 0 < port < 65536:
            raise ValueError(f"port must be a whole number from 1 to 65535, not {port!r}")
        if not _checked_line(user, "user"):
            raise ValueError("user is empty; give the name of the account")
        self.host, self.port, self.user = host, port, user
        self.url = f"{scheme}://{user}@{f'[{host}]' if ':' in host else host}:{port}"
        self.timeout = seconds(timeout, "timeout", positive=True)
        self._secrets = [secret for secret in secrets if secret]

    def show(self, path: str) -> str:
        return self.url + (path if path.startswith("/") else f"/~/{path}")

    @contextmanager
    def folder(self, path: str, context: TaskContext) -> Iterator[Folder]:
        with Connection(context, self.timeout, self._secrets) as connection, ExitStack() as stack:
            yield self._open(path, connection, stack)

    def _open(self, path: str, connection: Connection, stack: ExitStack) -> Folder:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.url}>"


class SFTPServer(Server):
    """An SSH server, whose host key must be in the file `known_hosts`."""

    def __init__(
        self,
        host: str,
        port: int = 22,
        *,
        user: str,
        password: str | None = None,
        key_file: StrPath | None = None,
        key_password: str | None = None,
        known_hosts: StrPath = "~/.ssh/known_hosts",
        timeout: Duration = 60,
    ) -> None:
        if find_spec("paramiko") is None:
            raise ImportError('SFTP needs an extra: pip install "chainsched[sftp]"')
        super().__init__("sftp", host, port, user, timeout, password, key_password)
        self._password = _checked_line(password, "password")
        self._key_password = _checked_line(key_password, "key_password")
        self.key_file = None if key_file is None else _file(key_file, "key_file")
        self.known_hosts = _file(known_hosts, "known_hosts")
        if not (password or key_file):
            raise ValueError("an SFTP server needs a password or a key_file")
        if key_password and not key_file:
            raise ValueError("key_password unlocks a key_file; without one, give a password")

    def _open(self, path: str, connection: Connection, stack: ExitStack) -> Folder:
        from chainsched.standard import sftp

        key = None if self.key_file is None else sftp.load_key(self.key_file, self._key_password)
        with connection.call(f"log in to {self.url}"):
            sock = stack.enter_context(connection.open(self.host, self.port))
            ssh = stack.enter_context(sftp.trusting(self.known_hosts))
            client = sftp.log_in(
                ssh, sock, self.host, self.port, self.user, self._password, key, self.timeout
            )
        return sftp.SFTPFolder(client, connection, path, self.show(path))


class FTPServer(Server):
    """An FTP server. Its certificate must be valid for `host`, by the system's or by `cafile`."""

    def __init__(
        self,
        host: str,
        port: int | None = None,
        *,
        user: str = "anonymous",
        password: str | None = None,
        security: Literal["starttls", "tls", "none"] = "starttls",
        cafile: StrPath | None = None,
        timeout: Duration = 60,
    ) -> None:
        self.security = one_of(security, "security", _SCHEMES)
        if port is None:
            port = 990 if security == "tls" else 21
        super().__init__(_SCHEMES[security], host, port, user, timeout, password)
        self._password = _checked_line(password, "password")
        self.cafile = None if cafile is None else _file(cafile, "cafile")
        if cafile and security == "none":
            raise ValueError('cafile has no use with security="none"; leave one of them out')

    def _open(self, path: str, connection: Connection, stack: ExitStack) -> Folder:
        from chainsched.standard import ftp

        tls = None if self.security == "none" else ftp.trusting(self.cafile)
        client = ftp.Client(connection, self.host, tls)
        stack.callback(client.close)
        with connection.call(f"log in to {self.url}"):
            sock = stack.enter_context(connection.open(self.host, self.port))
            client.greet(sock, is_implicit=self.security == "tls")
            client.log_in(self.user, self._password or "")
        return ftp.FTPFolder(client, connection, path, self.show(path))


def _checked_line(value: str | None, what: str) -> str | None:
    """The error leaves the value out."""
    if value is not None and not (isinstance(value, str) and value.isprintable()):
        raise ValueError(f"{what} must be text, with no line break or other control character")
    return value


def _file(path: StrPath, what: str) -> str:
    # A key that is given in place of its file's name must not be quoted.
    if "PRIVATE KEY" in str(path):
        raise ValueError(f"{what} must be the path of a file, not its content")
    return os.path.abspath(os.path.expanduser(checked_path(path, what)))
