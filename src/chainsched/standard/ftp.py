"""FTP and FTPS, by ftplib."""

import ftplib
import re
import ssl
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from socket import socket

from chainsched.standard.connection import Connection, TransferError
from chainsched.standard.folder import CHUNK, RemoteFolder, Stamp


def trusting(cafile: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=cafile)
    except OSError as error:
        raise TransferError(f"cannot use the cafile {cafile}: {error}") from None


class Client(ftplib.FTP):
    """Uses a connection's sockets, which a stop can cut, and resumes its TLS session for data."""

    def __init__(self, connection: Connection, host: str, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self.host = host
        self._connection = connection
        self._tls = tls

    def greet(self, sock: socket, *, is_implicit: bool) -> None:
        self.af = sock.family
        self._use(self._secured(sock) if is_implicit else sock)
        self.voidresp()
        if self._tls and not is_implicit:
            try:
                self.voidcmd("AUTH TLS")
            except ftplib.error_perm as error:
                raise TransferError(
                    f'it offers no TLS ({error}); security="none" sends everything in the clear'
                ) from None
            self._use(self._secured(sock))

    def log_in(self, user: str, password: str) -> None:
        self.login(user, password)
        for command in ("PBSZ 0", "PROT P", "TYPE I") if self._tls else ("TYPE I",):
            self.voidcmd(command)

    @contextmanager
    def data(self, command: str, what: str) -> Iterator[socket]:
        """Yield the socket of a transfer, and then check the server's verdict on it."""
        call, is_begun = self._connection.call, False
        try:
            with ExitStack() as stack:
                with call(what):
                    # The host in the server's answer is ignored, so it can send us nowhere else.
                    sock = stack.enter_context(self._connection.open(*self.makepasv()))
                    is_begun = self.sendcmd(command).startswith("1")
                    sock = stack.enter_context(self._secured(sock))
                yield sock
                if isinstance(sock, ssl.SSLSocket):
                    with call(what), suppress(OSError):  # not every server answers it
                        sock.unwrap()
        except BaseException as error:
            try:
                if is_begun:  # or the next command would get this one's answer
                    with call(what):
                        self.voidresp()
            except TransferError as verdict:
                error.add_note(str(verdict))
            raise
        with call(what):
            self.voidresp()

    def _secured(self, sock: socket) -> socket:
        if self._tls is None:
            return sock
        session = getattr(self.sock, "session", None)  # which many servers insist on
        return self._tls.wrap_socket(sock, server_hostname=self.host, session=session)

    def _use(self, sock: socket) -> None:
        self.sock, self.file = sock, sock.makefile("r", encoding=self.encoding, errors="replace")


class FTPFolder(RemoteFolder):
    def __init__(self, client: Client, connection: Connection, path: str, url: str) -> None:
        super().__init__(connection, url)
        self._client = client
        with self._call("open", ""):
            try:
                client.cwd(path)
            except ftplib.error_perm as error:
                raise FileNotFoundError(str(error)) from None

    def names(self) -> list[str]:
        with self._call("list", ""):  # one deadline for all of it, as it is held in memory
            try:
                listing = b"".join(self._receive("NLST", "list", ""))
            except ftplib.Error as error:
                if not re.match(r"[45]50 no files", str(error), re.IGNORECASE):
                    raise
                return []
        lines = re.split(r"\r?\n", listing.decode(errors="surrogateescape"))
        return [line.removeprefix("./") for line in lines if line]

    def stamp(self, name: str) -> Stamp | None:
        with self._call("look at", name):
            try:
                size, modified = self._client.size(name), None
            except ftplib.error_perm as error:
                if str(error).startswith("550"):
                    return None
                raise
            with suppress(ftplib.error_perm):  # not every server tells it
                modified = self._client.sendcmd(f"MDTM {name}")
        return None if size is None else Stamp(size, modified)

    def read(self, name: str) -> Generator[bytes, None, None]:
        return self._receive(f"RETR {name}", "read", name)

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        with self._client.data(f"STOR {name}", f"write {self.show(name)}") as sock:
            for chunk in chunks:
                with self._call("write", name):
                    sock.sendall(chunk)

    def flush(self, name: str) -> None:
        """FTP has no such command."""

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        # Most servers would overwrite it.
        if not replace and self.stamp(new):
            raise FileExistsError(f"{self.show(new)} has appeared meanwhile; try again")
        with self._call("rename the copy to", new):
            self._client.rename(old, new)

    def remove(self, name: str) -> None:
        with self._call("remove", name):
            self._client.delete(name)

    def _receive(self, command: str, verb: str, name: str) -> Generator[bytes, None, None]:
        with self._client.data(command, f"{verb} {self.show(name)}") as sock:
            while True:
                with self._call(verb, name):
                    chunk = sock.recv(CHUNK)
                if not chunk:
                    return
                yield chunk
