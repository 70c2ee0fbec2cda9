"""Real servers on loopback. Each shows this host's own files."""

import getpass
import os
import socket
import subprocess
import threading
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
import trustme
from installed import SSHD
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer as Daemon

from chainsched import Scheduler
from chainsched.standard import FTPServer, SFTPServer


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    keygen, folder = SSHD.path("ssh-keygen"), tmp_path_factory.mktemp("sshd")
    for name in ("host", "user"):
        subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        DisableForwarding yes
        Subsystem sftp internal-sftp
        ForceCommand {SSHD.path("sftp-server")} -e -l VERBOSE 2>>{folder}/log
    """)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    command = [SSHD.path(), "-Def", folder / "config"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        assert "listening" in daemon.stderr.readline()
        threading.Thread(target=daemon.stderr.read, daemon=True).start()
        options = {
            "host": "127.0.0.1",
            "port": port,
            "user": getpass.getuser(),
            "key_file": folder / "user",
            "known_hosts": folder / "known_hosts",
        }
        yield SimpleNamespace(folder=folder, options=options, server=partial(SFTPServer, **options))
        daemon.terminate()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for host in ("127.0.0.1", "other.example"):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(folder / host)
    return folder


@pytest.fixture
def password():
    return "s3cret-wörd"


class OwnFiles(AbstractedFS):
    """Takes this host's paths, which on Windows begin with a drive."""

    def ftpnorm(self, path):
        return super().ftpnorm(os.path.splitdrive(path)[1])

    def rename(self, source, target):
        os.replace(source, target)


class Implicit(TLS_FTPHandler):
    def handle(self):
        self.secure_connection(self.ssl_context)

    def handle_ssl_established(self):
        super().handle()


@pytest.fixture
def ftp(certificates, password, tmp_path):
    """Starts a server, whose handler has `changes`, and returns the way to make its FTPServer."""
    done, threads = threading.Event(), []

    def serve(daemon):
        with closing(daemon.ioloop):
            while not done.is_set():
                daemon.ioloop.loop(0.01, blocking=False)

    def start(security="starttls", **changes):
        accounts = DummyAuthorizer()
        accounts.add_user("partner", password, tmp_path.anchor, perm="elrdfw")
        base = {"starttls": TLS_FTPHandler, "tls": Implicit, "none": FTPHandler}[security]
        settings = {
            "authorizer": accounts,
            "abstracted_fs": OwnFiles,
            "auth_failed_timeout": 0,
            "certfile": str(certificates / "127.0.0.1"),
            "tls_control_required": True,
            "tls_data_required": True,
        }
        daemon = Daemon(("127.0.0.1", 0), type("Handler", (base,), settings | changes), IOLoop())
        threads.append(threading.Thread(target=serve, args=[daemon]))
        threads[-1].start()
        return partial(
            FTPServer,
            *daemon.address,
            user="partner",
            password=password,
            security=security,
            cafile=None if security == "none" else certificates / "ca.pem",
        )

    yield start
    done.set()
    for thread in threads:
        thread.join()


@pytest.fixture(params=["sftp", "starttls"])
def server(request):
    if request.param == "sftp":
        return request.getfixturevalue("sshd").server()
    return request.getfixturevalue("ftp")(request.param)()


class Directory:
    def __init__(self, path):
        self.path = path
        path.mkdir()

    def put(self, files):
        for name, content in files.items():
            (self.path / name).write_bytes(content)

    def files(self):
        return {it.name: it.read_bytes() for it in self.path.iterdir() if it.is_file()}


@pytest.fixture
def source(tmp_path):
    return Directory(tmp_path / "source")


@pytest.fixture
def target(tmp_path):
    return Directory(tmp_path / "target")


@pytest.fixture
def launch(memory_sim):
    return memory_sim.scheduler.launch


@pytest.fixture
def live():
    with Scheduler() as scheduler:
        yield scheduler
