"""SOS JobScheduler's XML commands, over TCP and UDP."""

from chainsched.remote.server import RemoteServer, serve

__all__ = ["RemoteServer", "serve"]
