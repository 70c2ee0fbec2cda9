"""Finds the line of each key in a valid TOML text, which `tomllib` does not keep."""

import re
import tomllib
from collections import deque
from collections.abc import Iterator

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[][{},=\n]|[^][{},=\s"'#]+""",
    re.DOTALL,
)


class Lines:
    def __init__(self, text: str) -> None:
        self.found: dict[KeyPath, int] = {}
        self._tokens = deque(_tokens(text))
        self._lengths: dict[KeyPath, int] = {}
        table: KeyPath = ()
        while self._skip("\n"):
            if self._next == "[":
                table = self._header()
            else:
                self._pair(table)

    @property
    def _next(self) -> str:
        return self._tokens[0][0]

    def _skip(self, *tokens: str) -> bool:
        """Drop these tokens, and return whether any other follows."""
        while self._tokens and self._next in tokens:
            self._tokens.popleft()
        return bool(self._tokens)

    def _header(self) -> KeyPath:
        _, line = self._tokens.popleft()
        is_array = self._next == "["
        self._skip("[")
        keys = self._keys("]")
        self._skip("]")
        path: KeyPath = ()
        for number, key in enumerate(keys, 1):
            path = self._note(path, key, line)
            if is_array and number == len(keys):
                self._lengths[path] = self._lengths.get(path, 0) + 1
            if path in self._lengths:
                path = self._note(path, self._lengths[path] - 1, line)
        return path

    def _pair(self, path: KeyPath) -> None:
        _, line = self._tokens[0]
        for key in self._keys("="):
            path = self._note(path, key, line)
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        opening, count = self._tokens.popleft()[0], 0
        if opening not in ("[", "{"):
            while self._tokens and self._next not in (",", "]", "}", "\n"):
                self._tokens.popleft()
            return
        while self._skip(",", "\n") and self._next not in ("]", "}"):
            if opening == "{":
                self._pair(path)
            else:
                self._value(self._note(path, count, self._tokens[0][1]))
                count += 1
        self._tokens.popleft()

    def _keys(self, until: str) -> list[str]:
        written = ""
        while (token := self._tokens.popleft()[0]) != until:
            written += token
        keys, inner = [], tomllib.loads(f"{written} = {{}}")
        while inner:
            key, inner = inner.popitem()
            keys.append(key)
        return keys

    def _note(self, path: KeyPath, key: str | int, line: int) -> KeyPath:
        self.found.setdefault((*path, key), line)
        return (*path, key)


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text):
        if not token.startswith("#"):
            yield token, line
        line += token.count("\n")
