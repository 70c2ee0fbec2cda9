"""Jobs that most installations need: cleaning up old files, and moving files between hosts."""

from chainsched.standard.clean_up import CleanUp

__all__ = ["CleanUp"]
