"""A process and all that it starts, by what the system has for that."""

import sys

__all__ = ["Tree"]

if sys.platform == "win32":
    from chainsched.tasks.process_windows import Tree
else:
    from chainsched.tasks.process_posix import Tree
