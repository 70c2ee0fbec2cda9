"""SFTP, by paramiko."""

import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from socket import socket
from typing import Any

import paramiko
from paramiko.sftp import CMD_EXTENDED, CMD_VERSION

from chainsched.standard.connection import Connection, TransferError
from chainsched.standard.folder import CHUNK, RemoteFolder, Stamp

_FSYNC = b"fsync@openssh.com"


class Client(paramiko.SFTPClient):
    """Adds OpenSSH's flush, for which paramiko has no call."""

    _can_flush = False

    def flush(self, file: paramiko.SFTPFile) -> None:
        if self._can_flush:
            self._request(CMD_EXTENDED, _FSYNC, file.handle)  # type: ignore[attr-defined]

    def _read_packet(self) -> Any:
        kind, data = super()._read_packet()  # type: ignore[misc]
        if kind == CMD_VERSION:  # which lists the server's extensions
            self._can_flush = _FSYNC in data
        return kind, data

    def _async_request(self, owner: object, *request: object) -> Any:
        # A file reads ahead on a thread, where a broken connection would be an uncaught error.
        # The reader itself meets that failure too.
        is_ahead = isinstance(owner, paramiko.SFTPFile)
        with suppress(OSError, EOFError) if is_ahead else nullcontext():
            return super()._async_request(owner, *request)  # type: ignore[misc]


class _Refuse(paramiko.MissingHostKeyPolicy):
    def __init__(self, known_hosts: str) -> None:
        self._known_hosts = known_hosts

    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        raise TransferError(
            f"its host key {key.fingerprint} is unknown; if its owner confirms that, add the line "
            f'"{hostname} {key.get_name()} {key.get_base64()}" to {self._known_hosts}'
        )


def load_key(path: str, password: str | None) -> paramiko.PKey:
    secret: Any = password.encode() if password else None  # bytes, whatever its annotation says
    try:
        return paramiko.PKey.from_path(path, secret)
    except Exception as error:
        raise TransferError(
            f"cannot load the key_file {path}: {error}; it must be a private key, "
            "with its key_password if it has one"
        ) from None


def trusting(known_hosts: str) -> paramiko.SSHClient:
    ssh = paramiko.SSHClient()
    if Path(known_hosts).exists():
        ssh.load_system_host_keys(known_hosts)
    ssh.set_missing_host_key_policy(_Refuse(known_hosts))
    return ssh


def log_in(
    ssh: paramiko.SSHClient,
    sock: socket,
    host: str,
    port: int,
    user: str,
    password: str | None,
    key: paramiko.PKey | None,
    timeout: float,
) -> Client:
    ssh.connect(
        host,
        port,
        user,
        password,
        key,
        sock=sock,
        allow_agent=False,
        look_for_keys=False,
        timeout=timeout,
        banner_timeout=timeout,
        auth_timeout=timeout,
    )
    transport = ssh.get_transport()
    assert transport is not None
    channel = transport.open_session(timeout=timeout)
    channel.settimeout(timeout)
    channel.invoke_subsystem("sftp")
    return Client(channel)


class SFTPFolder(RemoteFolder):
    def __init__(self, client: Client, connection: Connection, path: str, url: str) -> None:
        super().__init__(connection, url)
        self._client = client
        with self._call("open", ""):
            client.chdir(path or ".")

    def names(self) -> list[str]:
        with self._call("list", ""):
            return self._client.listdir()

    def stamp(self, name: str) -> Stamp | None:
        with self._call("look at", name), suppress(FileNotFoundError):
            status = self._client.lstat(name)
            if stat.S_ISREG(status.st_mode or 0):
                return Stamp(status.st_size or 0, status.st_mtime)
        return None

    def read(self, name: str) -> Generator[bytes, None, None]:
        with self._opened("read", name, "r") as file:
            with self._call("read", name):
                size = file.stat().st_size or 0
            for start in range(0, size, CHUNK):
                with self._call("read", name):
                    [chunk] = file.readv([(start, min(CHUNK, size - start))])
                yield chunk

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        with self._opened("write", name, "wx") as file:
            for chunk in chunks:
                with self._call("write", name):
                    # Only a write that is not pipelined checks the answers to those before it.
                    file.set_pipelined(True)
                    file.write(chunk[:-1])
                    file.set_pipelined(False)
                    file.write(chunk[-1:])
            with self._call("flush", name):
                self._client.flush(file)

    def flush(self, name: str) -> None:
        with self._opened("flush", name, "r") as file, self._call("flush", name):
            self._client.flush(file)

    def rename(self, old: str, new: str, *, replace: bool) -> None:
        with self._call("rename the copy to", new):
            (self._client.posix_rename if replace else self._client.rename)(old, new)

    def remove(self, name: str) -> None:
        with self._call("remove", name):
            self._client.remove(name)

    @contextmanager
    def _opened(self, verb: str, name: str, mode: str) -> Iterator[paramiko.SFTPFile]:
        with self._call(verb, name):
            file = self._client.open(name, mode)
        try:
            yield file
        finally:
            with self._call(verb, name):
                file.close()
