"""A stretch of network in front of a server on loopback: slow, silent or breaking, as asked."""

import re
import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue


class Relay:
    def __init__(self, dsn, round_trip=0.0):
        """`self.dsn` leads through it. `messages` lists what clients have sent."""
        self._port, self._delay = int(re.search(r":(\d+)/", dsn)[1]), round_trip
        self._server = socket.create_server(("127.0.0.1", 0))
        self.dsn = dsn.replace(f":{self._port}/", f":{self._server.getsockname()[1]}/")
        self.messages = None
        self.loses_answer_to = lambda message: False
        self._is_silent = False
        self._sockets = []
        _spawn(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._server, *self._sockets)

    def fall_silent(self):
        """Keep every connection open, and forward nothing."""
        self._is_silent = True

    def restore(self):
        """The connections that have lost data are broken off, as a firewall would in the end."""
        self._is_silent = False
        _close(*self._sockets)

    def _accept(self):
        while True:
            client, _ = self._server.accept()
            try:
                server = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                client.close()
                continue
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(end)
            on_the_way, doomed = SimpleQueue(), threading.Event()
            _spawn(self._take, client, on_the_way, doomed)
            _spawn(self._deliver, on_the_way, server)
            _spawn(self._answer, server, client, doomed)

    def _take(self, client, on_the_way, doomed):
        with suppress(OSError):
            while message := client.recv(1 << 18):
                if self.messages is not None:
                    self.messages.append(message)
                if self.loses_answer_to(message):
                    doomed.set()
                if not self._is_silent:
                    on_the_way.put((time.monotonic() + self._delay, message))
        on_the_way.put(None)

    def _deliver(self, on_the_way, server):
        for due, message in iter(on_the_way.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            server.sendall(message)
        if not self._is_silent:
            _close(server)

    def _answer(self, server, client, doomed):
        with suppress(OSError):
            while (answer := server.recv(1 << 18)) and not doomed.is_set():
                if not self._is_silent:
                    client.sendall(answer)
        if not self._is_silent:
            _close(client, server)


def _spawn(function, *args):
    def run():
        with suppress(OSError):
            function(*args)

    threading.Thread(target=run, daemon=True).start()


def _close(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
