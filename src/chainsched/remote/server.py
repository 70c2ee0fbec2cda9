"""The sockets. One thread waits on all of them, and a few others obey the commands."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from xml.etree.ElementTree import Element

from attrs import frozen

from chainsched import Scheduler
from chainsched.remote import commands
from chainsched.remote.answers import element
from chainsched.remote.commands import logger
from chainsched.remote.hosts import Hosts, Rules
from chainsched.remote.reading import MAX_SIZE, NotXML, Reader, Unreadable
from chainsched.remote.request import Terminate
from chainsched.support import seconds
from chainsched.types import Level

WORKERS = 4
LAST_ANSWER = 2
"""Seconds for which the server's end waits for the commands that are being answered."""


@frozen
class RemoteServer:
    """Where it listens. A port that was asked for as 0 is the one that the system chose."""

    host: str
    tcp_port: int | None
    udp_port: int | None


_serving: list[tuple[Scheduler, RemoteServer]] = []


def server_of(scheduler: Scheduler) -> RemoteServer | None:
    """Return where the scheduler takes commands now, if it does."""
    return next((server for owner, server in _serving.copy() if owner is scheduler), None)


@contextmanager
def serve(
    scheduler: Scheduler,
    *,
    allowed_hosts: Rules = (),
    host: str = "127.0.0.1",
    tcp_port: int | None = None,
    udp_port: int | None = None,
    max_connections: int = 50,
    idle_timeout: float = 60,
    on_terminate: Terminate | None = None,
) -> Iterator[RemoteServer]:
    """Take commands in the background, from the hosts that `allowed_hosts` gives a level.

    `<terminate>` stops the scheduler or, if it is given, calls `on_terminate` with the grace.
    """
    if tcp_port is None and udp_port is None:
        raise ValueError("give a tcp_port, a udp_port or both")
    idle = seconds(idle_timeout, "idle_timeout", positive=True)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as stack:
        listener = _Listener(scheduler, Hosts(allowed_hosts), max_connections, idle, on_terminate)
        stack.callback(listener.workers.shutdown, cancel_futures=True)
        tcp = udp = None
        if tcp_port is not None:
            tcp = stack.enter_context(socket.create_server((host, tcp_port), family=family))
        if udp_port is not None:
            udp = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            udp.bind((host, udp_port))
        ports = [None if it is None else it.getsockname()[1] for it in (tcp, udp)]
        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        stack.callback(loop.close)
        thread = threading.Thread(
            target=loop.run_until_complete,
            args=[listener.listen(tcp, udp, stop)],
            name="chainsched-remote",
            daemon=True,
        )
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, stop.set)
        server = RemoteServer(host, *ports)
        _serving.append((scheduler, server))
        stack.callback(_serving.remove, (scheduler, server))
        yield server


class _Listener:
    def __init__(
        self,
        scheduler: Scheduler,
        hosts: Hosts,
        most: int,
        idle: float,
        terminate: Terminate | None,
    ) -> None:
        self.workers = ThreadPoolExecutor(WORKERS, "chainsched-remote")
        self._scheduler = scheduler
        self._hosts = hosts
        self._most = most
        self._idle = idle
        self._terminate = terminate
        self._replies: set[asyncio.Task[None]] = set()
        self._connections: set[asyncio.Task[None]] = set()
        # Remembered, so that a stranger who keeps trying cannot fill the log.
        self._level = lru_cache(1000)(self._judge)

    async def listen(
        self, tcp: socket.socket | None, udp: socket.socket | None, stop: asyncio.Event
    ) -> None:
        tasks = []
        for sock, take in ((tcp, self._accept), (udp, self._receive)):
            if sock is not None:
                sock.setblocking(False)
                tasks.append(asyncio.create_task(take(sock)))
        await stop.wait()
        if self._replies:  # such as that to the <terminate> which has led here
            await asyncio.wait(self._replies, timeout=LAST_ANSWER)
        for task in (tasks := [*tasks, *self._connections]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _judge(self, sender: str) -> Level:
        if (level := self._hosts.level_of(sender)) == "none":
            logger.warning("%s is no allowed host, and is turned away", sender)
        return level

    async def _accept(self, server: socket.socket) -> None:
        while True:
            try:
                client, (sender, *_) = await asyncio.get_running_loop().sock_accept(server)
            except OSError:  # such as no file descriptor to spare
                await asyncio.sleep(0.1)
                continue
            if self._level(sender) == "none" or len(self._connections) >= self._most:
                client.close()
                continue
            self._connections.add(task := asyncio.create_task(self._converse(client, sender)))
            task.add_done_callback(self._connections.discard)
            task.add_done_callback(lambda _, client=client: client.close())  # type: ignore[misc]

    async def _converse(self, client: socket.socket, sender: str) -> None:
        loop, reader = asyncio.get_running_loop(), Reader()
        with suppress(OSError):
            # The time is for a whole command and its answer, so dribbling bytes gains nothing.
            async with asyncio.timeout(self._idle) as deadline:
                try:
                    while data := await loop.sock_recv(client, MAX_SIZE):
                        for command in reader.feed(data):
                            reply = loop.create_task(self._reply(client, command, sender, deadline))
                            self._replies.add(reply)
                            reply.add_done_callback(self._replies.discard)
                            await reply
                    reader.close()
                except Unreadable as error:
                    failure = commands.failure("unreadable", error, sender)
                    if not isinstance(error, NotXML):
                        await loop.sock_sendall(client, commands.document(self._scheduler, failure))

    async def _reply(
        self, client: socket.socket, command: Element, sender: str, deadline: asyncio.Timeout
    ) -> None:
        loop = asyncio.get_running_loop()
        deadline.reschedule(None)
        answer = await self._obey(command, sender)
        deadline.reschedule(loop.time() + self._idle)
        await loop.sock_sendall(client, answer)

    async def _receive(self, server: socket.socket) -> None:
        """One datagram at a time, so a flood waits in the system's bounded buffer."""
        while True:
            await asyncio.sleep(0)  # a read that need not wait would never let connections in
            with suppress(OSError):
                data, (sender, *_) = await asyncio.get_running_loop().sock_recvfrom(
                    server, MAX_SIZE
                )
                if self._level(sender) != "none":
                    await self._obey_datagram(data, sender)

    async def _obey_datagram(self, data: bytes, sender: str) -> None:
        """There is no answer, which could be aimed at a third party by forging the sender."""
        reader = Reader()
        try:
            found = list(reader.feed(data))
            reader.close()
        except Unreadable as error:
            commands.failure("unreadable", error, sender)
        else:
            for command in found:
                await self._obey(command, sender)

    async def _obey(self, command: Element, sender: str) -> bytes:
        arguments = (self._scheduler, command, self._level(sender), sender, self._terminate)
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self.workers, commands.answer, *arguments)
        except Exception:  # a user's trigger can raise anything, and the next command may be fine
            logger.exception("a command from %s failed", sender)
            error = element("ERROR", code="internal", text="see the scheduler's log")
            return commands.document(self._scheduler, error)
