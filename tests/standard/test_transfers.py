import os
import random
from datetime import timedelta

import pytest
from platforms import needs_symlinks, not_under_wine

from chainsched import FileOrderSource, FileSink, Job, JobChain, Node, ProcessService, Retry
from chainsched.standard import CheckFor, Fetch, FTPServer, Send, TransferError, local
from chainsched.standard.folder import CHUNK
from chainsched.standard.local import LocalFolder

LARGE = random.Random(1).randbytes(CHUNK + 70_001)
CSV = r"\.csv$"

both_ways = pytest.mark.parametrize("move", [Fetch, Send])
old_server = not_under_wine("needs an old pyOpenSSL, whose server hangs if an upload is cut off")
cut_off_both_ways = pytest.mark.parametrize("move", [Fetch, pytest.param(Send, marks=old_server)])


@both_ways
@pytest.mark.parametrize("server", ["sftp", "starttls", "tls", "none"], indirect=True)
def test_matching_files_arrive_whole_and_stay_at_their_source(move, server, source, target, launch):
    wanted = {"large.csv": LARGE, "empty.csv": b"", "-grün {1}.csv": b"a\r\nb\n"}
    source.put(files := wanted | {"a.txt": b"", ".hidden.csv": b"", "b.csv.part": b""})
    (source.path / "folder.csv").mkdir()
    assert launch(move(server, source.path, r"\.csv", to=target.path)).result() == 3
    assert (source.files(), target.files()) == (files, wanted)


@both_ways
def test_a_file_that_is_there_already_is_lost_only_on_request(move, server, source, target, launch):
    source.put({"clash": b"new", "free": b"1", "same": b"2"})
    target.put({"clash": b"old", "same": b"2"})

    def run(**options):
        return launch(move(server, source.path, ".", to=target.path, remove=True, **options))

    with pytest.raises(FileExistsError, match="clash is there already, with other content"):
        run().result()
    assert run(if_exists="skip").result() == 0
    assert source.files() == {"clash": b"new"}
    assert target.files() == {"clash": b"old", "free": b"1", "same": b"2"}
    assert run(if_exists="replace").result() == 1
    assert (source.files(), target.files()["clash"]) == ({}, b"new")


@both_ways
def test_a_file_is_not_removed_for_being_its_own_copy(move, server, source, launch):
    source.put({"a": b"1"})
    with pytest.raises(TransferError, match="are one file"):
        launch(move(server, source.path, ".", to=source.path, remove=True)).result()
    assert source.files() == {"a": b"1"}


@both_ways
def test_a_file_that_still_grows_is_left(move, server, source, target, memory_sim):
    source.put({"growing": b"1", "whole": b"1"})
    launch = memory_sim.scheduler.launch
    launch(source.put, args=[{"growing": b"12"}], at=memory_sim.now + timedelta(seconds=1))
    launch(move(server, source.path, ".", to=target.path, remove=True)).result()
    assert (source.files(), target.files()) == ({"growing": b"12"}, {"whole": b"1"})


@pytest.fixture
def midway(monkeypatch):
    """Has an action done after each chunk that is read or written on this host."""

    def install(action):
        def watched(chunks):
            for chunk in chunks:
                yield chunk
                action()

        read, write = LocalFolder.read, LocalFolder.write
        monkeypatch.setattr(LocalFolder, "read", lambda *args: watched(read(*args)))
        monkeypatch.setattr(LocalFolder, "write", lambda a, b, it: write(a, b, watched(it)))

    return install


@cut_off_both_ways
def test_a_file_that_changes_on_its_way_does_not_appear(
    move, server, source, target, launch, midway
):
    source.put({"a": LARGE})
    midway(lambda: os.truncate(source.path / "a", len(LARGE) + 1))
    with pytest.raises(TransferError, match="changed during the transfer"):
        launch(move(server, source.path / "a", to=target.path, remove=True)).result()
    assert (list(source.files()), target.files()) == (["a"], {})


@both_ways
def test_a_name_that_is_taken_meanwhile_is_not_overwritten(
    move, server, source, target, launch, midway
):
    source.put({"a": b"ours"})
    midway(lambda: target.put({"a": b"theirs"}))
    with pytest.raises(OSError, match=r"target[/\\]+a"):
        launch(move(server, source.path / "a", to=target.path, remove=True)).result()
    assert (source.files(), target.files()) == ({"a": b"ours"}, {"a": b"theirs"})


@cut_off_both_ways
def test_a_stop_midway_leaves_only_the_source(move, server, source, target, live, midway):
    source.put({"a": LARGE})
    seen = []

    def look_and_stop():
        seen.append("a" in target.files())
        live.executors[0].stop()

    midway(look_and_stop)
    run = live.launch(move(server, source.path / "a", to=target.path, remove=True, settle=0))
    run.join()
    assert (run.status, seen) == ("stopped", [False])
    assert (source.files(), target.files()) == ({"a": LARGE}, {})


def test_a_fetched_file_stays_on_the_server_unless_its_copy_is_flushed(
    server, source, target, launch, monkeypatch
):
    def fail(descriptor):
        raise OSError(5, "Input/output error")

    source.put({"a": b"1"})
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="Input/output"):
        launch(Fetch(server, source.path / "a", to=target.path, remove=True)).result()
    assert (source.files(), target.files()) == ({"a": b"1"}, {})


def test_openssh_flushes_a_file_before_it_gets_its_name(sshd, source, target, launch):
    source.put({"a": b"1"})
    launch(Send(sshd.server(), source.path / "a", to=target.path)).result()
    lines = (sshd.folder / "log").read_text().splitlines()
    done = [line.split()[0] for line in lines if str(target.path) in line]
    assert [it for it in done if it in ("fsync", "rename")] == ["fsync", "rename"]


def test_a_copy_that_the_server_cuts_short_is_tried_again(ftp, source, target, launch):
    cuts = [1]
    server = ftp(on_file_received=lambda _, path: cuts and os.truncate(path, cuts.pop()))()
    source.put({"a": b"123"})
    send = Send(server, source.path / "a", to=target.path, remove=True)
    run = launch(Job(send, retry=Retry(attempts=2, delay=60, on=TransferError)))
    assert (run.result(), run.attempt) == (1, 2)
    assert (source.files(), target.files()) == ({}, {"a": b"123"})


def test_a_servers_names_lead_nowhere(ftp, tmp_path, source, target, launch):
    names = ["../source/a", f"{source.path}/a", "..\\a", "..", "a\rDELE a", "b"]

    def listing(handler, path):
        handler.push_dtp_data("\r\n".join(names).encode(), cmd="NLST")

    source.put({"a": b"1", "b": b"2"})
    run = launch(Fetch(ftp(ftp_NLST=listing)(), source.path, ".", to=target.path, remove=True))
    assert (run.result(), run.log().count("no plain file name"), run.warned) == (1, 4, True)
    assert (source.files(), target.files()) == ({"a": b"1"}, {"b": b"2"})


@pytest.mark.parametrize("name", ["c:a", "a:stream", "NUL", "com1.csv", "a."])
def test_windows_takes_no_drive_stream_or_device_for_a_file(name, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "WINDOWS", True)
    with pytest.raises(OSError, match="no file name on Windows"):
        LocalFolder(tmp_path).write(name, [b"1"])


@both_ways
def test_links_are_not_followed(move, sshd, tmp_path, source, target, launch):
    (tmp_path / "private").write_bytes(b"private")
    (source.path / "link").symlink_to(tmp_path / "private")
    (target.path / "a").symlink_to(tmp_path / "private")
    source.put({"a": b"1"})
    with pytest.raises(OSError, match=r"target[/\\]+a"):
        launch(move(sshd.server(), source.path, ".", to=target.path, if_exists="replace")).result()
    assert target.files() == {"a": b"private"}


def test_each_day_fetches_its_own_file_into_its_own_folder(server, source, tmp_path, memory_sim):
    source.put({"rates-20270301.csv": b"1"})
    path = f"{source.path}/rates-{{date:%Y%m%d}}.csv"
    memory_sim.scheduler.schedule("0 6 * * *", Fetch(server, path, to=f"{tmp_path}/in/{{date}}"))
    memory_sim.advance(days=2)
    assert [run.outcome for run in memory_sim.runs] == ["succeeded", "failed"]
    assert "rates-20270302.csv" in memory_sim.runs[1].log
    assert (tmp_path / "in/2027-03-01/rates-20270301.csv").read_bytes() == b"1"


def test_a_check_is_retried_until_a_file_is_there(server, source, memory_sim):
    launch, inner = memory_sim.scheduler.launch, source.path / "inner"
    launch(inner.mkdir, at=memory_sim.now + timedelta(seconds=30))
    launch((inner / "a.csv").touch, at=memory_sim.now + timedelta(seconds=90))
    retry = Retry(attempts=5, delay=60, on=FileNotFoundError)
    run = launch(Job(CheckFor(server, inner, CSV), retry=retry))
    assert (run.result(), run.attempt) == (1, 3)


def test_a_chain_sends_each_file_that_arrives(server, tmp_path, source, target, memory_sim):
    nodes = [
        Node("send", Send(server, within=source.path, to=target.path)),
        FileSink("sent", move_to=tmp_path / "sent"),
    ]
    memory_sim.scheduler.register(JobChain("out", nodes, sources=[FileOrderSource(source.path)]))
    source.put({"a.csv": b"1"})
    memory_sim.advance(seconds=10)
    [order] = memory_sim.scheduler.orders.list("out")
    assert (order.status, order.payload) == ("succeeded", None)
    assert (source.files(), target.files()) == ({}, {"a.csv": b"1"})


def test_only_an_order_can_name_the_file_to_send(launch):
    send = Send(FTPServer("127.0.0.1"), within=".", to="in")
    with pytest.raises(ValueError, match="needs an order"):
        launch(send, params={"scheduler_file_path": __file__}).result()


@pytest.mark.parametrize(
    "path",
    ["private", "outgoing/../private", pytest.param("outgoing/up/private", marks=needs_symlinks)],
)
def test_an_order_can_have_no_file_sent_from_elsewhere(server, tmp_path, target, memory_sim, path):
    (outgoing := tmp_path / "outgoing").mkdir()
    (tmp_path / "private").write_text("secret")
    if "up" in path:
        (outgoing / "up").symlink_to(tmp_path)
    chain = JobChain("out", [Node("send", Send(server, within=[outgoing], to=target.path))])
    params = {"scheduler_file_path": str(tmp_path / path)}
    order = memory_sim.scheduler.orders.add(chain, params=params).wait()
    assert order.status == "failed" and f"is not within {outgoing}" in order.error
    assert target.files() == {}


def test_they_run_in_a_worker_process(sshd, ftp, source, target, live):
    source.put({"a": b"1"})
    service = ProcessService(1)

    def run(task):
        return live.launch(Job(task, service=service)).result()

    assert run(Send(sshd.server(), source.path, ".", to=target.path, remove=True, settle=0)) == 1
    assert run(Fetch(ftp()(), target.path, ".", to=source.path, remove=True, settle=0)) == 1
    with pytest.raises(FileNotFoundError, match="no file matches"):
        run(CheckFor(sshd.server(), target.path, "."))
    assert source.files() == {"a": b"1"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "a-{day}.csv"}, "its only field can be the date"),
        ({"path": "a\r\nDELE b"}, "is no path"),
        ({"regex": "."}, "regex needs a path"),
        ({}, "either a path or"),
        ({"path": "a", "within": "b"}, "either a path or"),
        ({"path": "a", "if_exists": "replase"}, 'did you mean "replace"'),
        ({"path": "a", "to": ""}, "is no path"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        Send(FTPServer("127.0.0.1"), **{"to": "in"} | options)
