import logging
import shutil
import socket
import subprocess
import threading
from contextlib import closing

import paramiko
import pytest
from installed import SSHD
from platforms import posix_only
from relay import Relay
from watching import WAIT, eventually

from chainsched import Job, Retry
from chainsched.standard import CheckFor, Fetch, FTPServer, Send, SFTPServer, TransferError
from chainsched.standard import connection as connections
from chainsched.standard.local import LocalFolder


@pytest.fixture
def check(launch):
    return lambda server: launch(CheckFor(server, __file__)).result()


def test_an_unknown_host_key_is_refused_with_the_line_that_would_admit_it(sshd, tmp_path, check):
    server = sshd.server(known_hosts=tmp_path / "known")
    with pytest.raises(TransferError, match=r"host key SHA256:\S+ is unknown") as refusal:
        check(server)
    (tmp_path / "known").write_text(str(refusal.value).split('"')[1])
    assert check(server) == 1


def test_a_changed_host_key_is_refused(sshd, tmp_path, check):
    other = (sshd.folder / "user.pub").read_text()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.options['port']} {other}")
    with pytest.raises(TransferError, match="does not match"):
        check(sshd.server(known_hosts=tmp_path / "known"))


def test_a_key_is_unlocked_by_its_password(sshd, tmp_path, check, password):
    key = shutil.copy(sshd.folder / "user", tmp_path)
    keygen = SSHD.path("ssh-keygen")
    subprocess.run([keygen, "-qp", "-a", "1", "-N", password, "-f", key], check=True)
    assert check(sshd.server(key_file=key, key_password=password)) == 1
    with pytest.raises(TransferError, match="with its key_password"):
        check(sshd.server(key_file=key))


def test_sftp_logs_in_by_password(sshd, tmp_path, check, password):
    """OpenSSH would need an account of the system for this."""

    class Door(paramiko.ServerInterface):
        def check_auth_password(self, user, given):
            return paramiko.AUTH_SUCCESSFUL if given == password else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        def stat(self, path):
            return paramiko.SFTPAttributes.from_stat((tmp_path / path).stat())

        lstat = stat

    def serve():
        transport = paramiko.Transport(listener.accept()[0])
        transport.add_server_key(paramiko.PKey.from_path(sshd.folder / "host"))
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
        transport.start_server(threading.Event(), Door())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
        (known := tmp_path / "known").write_text(
            f"[{host}]:{port} {(sshd.folder / 'host.pub').read_text()}"
        )
        threading.Thread(target=serve, daemon=True).start()
        assert check(SFTPServer(host, port, user="a", password=password, known_hosts=known)) == 1


def test_no_password_goes_to_an_ftp_server_that_is_not_trusted(ftp, certificates, check):
    logins = []
    note = {"ftp_USER": lambda _, user: logins.append(user)}
    for server, words in [
        (ftp(**note)(cafile=None), "certificate verify failed"),
        (ftp("tls", **note)(cafile=None), "certificate verify failed"),
        (ftp(certfile=str(certificates / "other.example"), **note)(), "mismatch"),
        (ftp("none", **note)(security="starttls"), "offers no TLS"),
    ]:
        with pytest.raises(TransferError, match=words):
            check(server)
    assert logins == []


def test_a_password_shows_nowhere_though_the_server_quotes_it(ftp, password, memory_sim, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.handler.addFilter(lambda record: record.name != "pyftpdlib")
    server = ftp(ftp_PASS=lambda handler, it: handler.respond(f"530 {it} is wrong"))()
    task = Fetch(server, "a", to="in")
    entry = memory_sim.scheduler.schedule("0 1 * * *", task)
    memory_sim.advance(hours=2)
    [run] = memory_sim.runs
    assert "530 *** is wrong" in run.log
    assert password not in f"{server} {task} {entry} {run} {run.log} {caplog.text}"


@pytest.mark.parametrize(
    "make",
    [
        lambda it: FTPServer(f"ftp://a:{it}@host"),
        lambda it: FTPServer("host", password=f"{it}\n"),
        lambda it: SFTPServer("host", user="a", password=it.encode()),
        lambda it: SFTPServer("host", user="a", key_file=f"-----BEGIN PRIVATE KEY-----\n{it}"),
        lambda it: Send(f"sftp://a:{it}@host", "a", to="in"),
    ],
)
def test_a_refusal_does_not_quote_a_password(make):
    with pytest.raises((TypeError, ValueError), match="must be") as refusal:
        make("hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.fixture(params=[FTPServer, SFTPServer])
def mute(request):
    """A server that takes a connection and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        yield listener, lambda **it: request.param(*address, user="a", password="secret", **it)


def test_a_server_that_never_greets_is_given_up(mute, check):
    with pytest.raises(TransferError, match=r"cannot log in to .* no answer within 0\.1 s"):
        check(mute[1](timeout=0.1))


needs_waking = posix_only("a shutdown of a socket that wakes whoever waits for it")


@needs_waking
def test_a_stop_ends_the_wait_for_a_server(mute, live, monkeypatch):
    monkeypatch.setattr(connections, "GRACE", 0)
    listener, server = mute
    run = live.launch(CheckFor(server(), "a"))
    with closing(listener.accept()[0]):
        run.stop()
        assert (run.join(WAIT), run.status) == (True, "stopped")


def test_a_time_out_ends_the_look_up_of_a_name(live, monkeypatch):
    def hang(*args):
        over.wait(2 * WAIT)
        raise socket.gaierror

    over = threading.Event()
    monkeypatch.setattr(connections, "GRACE", 0)
    monkeypatch.setattr(socket, "getaddrinfo", hang)
    run = live.launch(Job(CheckFor(FTPServer("127.0.0.1"), "a"), timeout=0.05))
    assert (run.join(WAIT), run.status) == (True, "timed_out")
    over.set()


def test_an_answer_without_end_is_given_up(ftp, check):
    def ramble(handler):
        handler.push("220-and so on\r\n")
        handler.call_later(0.02, ramble, handler)

    with pytest.raises(TransferError, match="no answer within"):
        check(ftp(handle=ramble)(timeout=0.2))


@needs_waking
def test_a_time_out_ends_an_ftp_transfer_that_has_stalled(ftp, source, target, live, monkeypatch):
    monkeypatch.setattr(connections, "GRACE", 0)
    source.put({"a": b"1"})
    server = ftp(ftp_RETR=lambda handler, path: handler.respond("150 in a moment"))()
    run = live.launch(Job(Fetch(server, source.path / "a", to=target.path, settle=0), timeout=0.5))
    assert (run.join(WAIT), run.status, target.files()) == (True, "timed_out", {})


def test_a_send_that_was_cut_off_is_cleared_up_by_its_retry(
    sshd, tmp_path, source, target, live, monkeypatch
):
    def read_once(folder, name):
        monkeypatch.undo()
        yield b"1"
        eventually(target.files)
        relay.restore()
        yield b"2"

    source.put({"a": b"12"})
    monkeypatch.setattr(LocalFolder, "read", read_once)
    with Relay(f":{sshd.options['port']}/") as relay:
        port = int(relay.dsn.strip(":/"))
        (known := tmp_path / "known").write_text(
            f"[127.0.0.1]:{port} {(sshd.folder / 'host.pub').read_text()}"
        )
        server = sshd.server(port=port, known_hosts=known)
        send = Send(server, source.path / "a", to=target.path, remove=True, settle=0)
        run = live.launch(Job(send, retry=Retry(attempts=2, on=TransferError)))
        assert (run.result(), run.attempt) == (1, 2)
    assert (source.files(), target.files()) == ({}, {"a": b"12"})
