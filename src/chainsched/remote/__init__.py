"""SOS JobScheduler's XML commands, over TCP and UDP."""

from chainsched.remote.server import RemoteServer, serve, server_of

__all__ = ["RemoteServer", "serve", "server_of"]
