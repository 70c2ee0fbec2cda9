import socket
from contextlib import ExitStack, suppress

import pytest
from platforms import not_under_wine
from watching import WAIT, eventually, nothing

from chainsched import Job, Scheduler
from chainsched.remote import serve
from chainsched.remote.hosts import Hosts
from chainsched.remote.reading import MAX_SIZE

START = b'<start_job job="job"/>'


@pytest.fixture
def scheduler():
    with Scheduler() as scheduler:
        scheduler.register(Job(nothing, name="job"), Job(lambda: None, name="last"))
        yield scheduler


@pytest.fixture
def listen(scheduler):
    with ExitStack() as stack:

        def listen(allowed_hosts=(("127.0.0.1", "all"),), **options):
            options |= {"allowed_hosts": allowed_hosts, "tcp_port": 0, "udp_port": 0}
            return stack.enter_context(serve(scheduler, **options))

        yield listen


def connect(server, source="127.0.0.1"):
    return socket.create_connection((server.host, server.tcp_port), WAIT, (source, 0))


def reply(client):
    """Up to the NUL that ends an answer, or to the connection's end."""
    received = b""
    with suppress(ConnectionError):
        while not received.endswith(b"\0") and (byte := client.recv(1)):
            received += byte
    return received


def ask(server, data, source="127.0.0.1"):
    with connect(server, source) as client:
        with suppress(ConnectionError):
            client.sendall(data)
        return reply(client)


def test_a_one_liner_that_closes_its_side_gets_the_answer(listen, scheduler):
    server = listen()
    with connect(server) as client:
        client.sendall(START + b"\n")
        client.shutdown(socket.SHUT_WR)
        assert b"<ok>" in reply(client) and reply(client) == b""
    assert server.host == "127.0.0.1"
    eventually(scheduler.history.list)


def test_a_telnet_session_goes_on_after_an_error(listen):
    with connect(listen()) as client:
        client.sendall(b"<show_job\r\n job='none'/>\r\n<show_")
        assert b"<ERROR" in reply(client)
        client.sendall(b"state/>\r\n")
        assert b'state="running"' in reply(client)


def test_with_no_rule_nobody_is_allowed(scheduler):
    with serve(scheduler, tcp_port=0) as server:
        assert ask(server, b"<show_state/>") == b"" and server.udp_port is None


def test_the_senders_address_gives_the_level(listen):
    server = listen({"127.0.1.0": "no_add", "127.0.1.2": "none", "0.0.0.0": "info"})
    assert b"<ok>" in ask(server, START, "127.0.1.1")
    assert ask(server, START, "127.0.1.2") == b""
    assert b"SCHEDULER-121" in ask(server, START, "127.0.2.1")


@pytest.mark.parametrize(
    ("rule", "inside", "outside"),
    [
        ("10.0.0.0", "10.9.8.7", "11.0.0.1"),
        ("10.1.2.0", "10.1.2.9", "10.1.3.9"),
        ("192.168.0.0", "192.168.0.9", "192.168.1.9"),
        ("10.1.0.0/20", "::ffff:10.1.15.1", "10.1.16.1"),
        ("::1", "::1", "::2"),
        ("localhost", "127.0.0.1", "127.0.0.2"),
    ],
)
def test_a_rule_covers_its_network_and_no_more(rule, inside, outside):
    hosts = Hosts({rule: "info"})
    assert (hosts.level_of(inside), hosts.level_of(outside)) == ("info", "none")


@pytest.mark.parametrize(
    "rule", [("10.1", "all"), ("", "all"), ("::1", "al"), ("1.2.3.4/8", "all")]
)
def test_a_doubtful_rule_is_refused(rule):
    with pytest.raises(ValueError):
        Hosts([rule])


@not_under_wine("sends from 127.0.0.1, whichever address a UDP socket is bound to")
def test_a_datagram_is_obeyed_if_it_is_whole_and_from_an_allowed_host(listen, scheduler):
    server = listen()
    for source, data in (
        ("127.0.0.2", START),
        ("127.0.0.1", START + b"<junk"),
        ("127.0.0.1", b'<start_job job="last"/>'),
    ):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.bind((source, 0))
            client.sendto(data, (server.host, server.udp_port))
    eventually(lambda: scheduler.history.list(job="last"))
    assert not scheduler.history.list(job="job") and not scheduler.executors


def test_a_datagram_starts_a_job(listen, scheduler):
    server = listen()
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(START, (server.host, server.udp_port))
    eventually(lambda: scheduler.history.list(job="job"))


def test_an_http_request_ends_the_connection_and_its_body_is_not_obeyed(listen, scheduler):
    assert ask(listen(), b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n" + START) == b""
    assert not scheduler.history.list() and not scheduler.executors


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'<!DOCTYPE a [<!ENTITY e "job">]><start_job job="&e;"/>', b"DTD"),
        (b'<start_job job="&e;"/>', b"undefined entity"),
        (b"<a></b>", b"mismatched tag"),
        (b"<1>", b"not well-formed"),
        (b'<?xml version="1.0" encoding="rot13"?><a/>', b"not well-formed"),
        ((b"<a>" * MAX_SIZE)[: MAX_SIZE + 1], b"at most 65,536 bytes"),
        (b'<a b="'.ljust(MAX_SIZE + 1, b">"), b"at most 65,536 bytes"),
    ],
    ids=range(7),
)
def test_bad_xml_is_told_why_and_ends_the_connection(listen, data, words):
    with connect(listen()) as client:
        client.sendall(data)
        assert words in reply(client) and reply(client) == b""


def test_a_connection_over_the_limit_is_closed_until_another_leaves(listen):
    server = listen(max_connections=1)
    with connect(server):
        assert ask(server, START) == b""
    eventually(lambda: ask(server, START))


def test_an_unfinished_command_times_out(listen):
    assert ask(listen(idle_timeout=0.01), b"<show_st") == b""


def test_stopping_closes_the_connections_and_the_port(scheduler):
    with serve(scheduler, allowed_hosts={"127.0.0.1": "info"}, tcp_port=0) as server:
        client = connect(server)
        client.sendall(b"<show_state/>")
        assert reply(client)
    with client:
        assert reply(client) == b""
    with serve(scheduler, tcp_port=server.tcp_port):
        pass


def test_a_command_is_recorded_with_its_senders_address(listen, scheduler):
    assert b"<ok>" in ask(listen(), START)
    assert [(it.who, it.via) for it in scheduler.audit.list()] == [("127.0.0.1", "xml")]
