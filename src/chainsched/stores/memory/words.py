"""The text by which orders are found."""

from collections.abc import Iterator

from chainsched._pacing import paced
from chainsched.model.transaction import SLICE


class Words:
    """It is kept in pages, so that a search needs neither the lock nor a copy of it all."""

    def __init__(self) -> None:
        self._pages: dict[int, dict[int, str]] = {}
        self._page_of: dict[int, int] = {}
        self._added = 0

    def __len__(self) -> int:
        return len(self._page_of)

    def add(self, id: int, words: str) -> None:
        number = self._page_of.setdefault(id, self._added // SLICE)
        self._pages.setdefault(number, {})[id] = words
        self._added += 1

    def remove(self, id: int) -> None:
        if (page := self._pages.get(number := self._page_of.pop(id, -1))) is not None:
            page.pop(id, None)
            if not page:
                del self._pages[number]

    def of(self, id: int) -> str:
        return self._pages.get(self._page_of.get(id, -1), {}).get(id, "")

    def find(self, search: str) -> Iterator[int]:
        """Yield the ids, the last added first."""
        for page in paced(reversed(self._pages.copy().values())):
            if search in "\n".join(page.values()):
                yield from [id for id, words in reversed(page.copy().items()) if search in words]
