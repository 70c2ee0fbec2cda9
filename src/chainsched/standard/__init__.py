"""Jobs that most installations need: cleaning up old files, and moving files between hosts."""

from chainsched.standard.clean_up import CleanUp
from chainsched.standard.connection import TransferError
from chainsched.standard.servers import FTPServer, SFTPServer
from chainsched.standard.transfers import CheckFor, Fetch, Send

__all__ = ["CheckFor", "CleanUp", "FTPServer", "Fetch", "SFTPServer", "Send", "TransferError"]
