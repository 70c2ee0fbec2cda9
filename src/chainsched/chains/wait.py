"""The node at which an order waits for the world."""

import os
from collections.abc import Iterable
from typing import Any
from zlib import crc32

from attrs import field, frozen

from chainsched._values import Duration, absolute, checked_name, optional_seconds, seconds
from chainsched.chains import template
from chainsched.chains.nodes import Waypoint

MAX_ORDERS = 100


def _orders(given: Iterable[tuple[Any, str]]) -> tuple[tuple[str, str], ...]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError(f'orders are pairs such as [("ledger", "ledger-{{date}}")], not {given!r}')
    if len(pairs) > MAX_ORDERS:
        raise ValueError(f"a wait can name at most {MAX_ORDERS} orders, not {len(pairs):,}")
    return tuple(
        (checked_name(getattr(chain, "name", chain), "a chain"), checked_name(id, "an order's id"))
        for chain, id in pairs
    )


def _file(path: "str | os.PathLike[str] | None") -> str | None:
    if path is None:
        return None
    text = os.path.expanduser(checked_name(os.fspath(path), "a file's path"))
    return os.path.join(str(absolute(".")).replace("{", "{{").replace("}", "}}"), text)


@frozen(eq=False)
class Wait(Waypoint):
    """Holds an order, with no thread, until all that it names is there.

    That is the `signal`, whose data goes `into` that key of the payload; the `orders`, pairs of a
    chain and an id, succeeded; and the `file`, unchanged for `settle`. Ids and the path may have
    `{date}`, `{due}`, `{id}` and the order's parameters. After `timeout` the order goes to
    `timeout_state`, or else fails.
    """

    signal: str | None = field(default=None, kw_only=True)
    orders: tuple[tuple[str, str], ...] = field(default=(), converter=_orders, kw_only=True)
    file: str | None = field(default=None, converter=_file, kw_only=True)
    settle: Duration = field(default=2, kw_only=True)
    timeout: Duration | None = field(default=None, kw_only=True)
    timeout_state: str | None = field(default=None, kw_only=True)
    into: str | None = field(default=None, kw_only=True)

    @property
    def version(self) -> str:
        """The same in all processes whose orders wait here for the same."""
        named = (self.signal, self.orders, self.file, self.settle, self.timeout)
        return f"{crc32(ascii(named).encode()):x}"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        where = f'wait "{self.state}"'
        seconds(self.settle, f"settle of {where}")
        optional_seconds(self.timeout, f"the timeout of {where}", positive=True)
        if self.signal is not None:
            checked_name(self.signal, f"the signal of {where}")
        if not (self.signal or self.orders or self.file):
            raise ValueError(f"{where} needs signal=, orders= or file=; for a pause, use delay=")
        if self.timeout_state is not None and self.timeout is None:
            raise ValueError(f"{where} has a timeout_state, but no timeout")
        if self.into is not None and not (self.signal and isinstance(self.into, str)):
            raise ValueError(f"into= of {where} is the payload's key for the data of its signal=")
        for text in (*(id for _, id in self.orders), self.file or ""):
            try:
                template.names_in(text)
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
