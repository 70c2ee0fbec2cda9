"""What is wrong with a configuration, and where."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from chainsched.support import printable


class Problem(NamedTuple):
    """Something that is wrong in a configuration, and where."""

    file: str
    line: int | None
    """None if it concerns the file as a whole."""
    message: str

    @classmethod
    def unreadable(cls, path: Path, error: OSError) -> "Problem":
        return cls(str(path), None, f"cannot be read: {error.strerror}")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return printable(f"{place}: {self.message}")


class ConfigError(ValueError):
    """Lists every problem of a configuration. `problems` has a `Problem` for each."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    """Sort by place. A file that is included twice has its problems listed once."""
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))
