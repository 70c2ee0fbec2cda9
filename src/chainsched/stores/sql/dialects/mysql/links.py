"""Connections to MySQL, and their pool."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE

from chainsched.stores import base
from chainsched.stores.sql.dialects.mysql.wording import MODE
from chainsched.stores.sql.server.links import Answers, Broken, Links, Refused, silence
from chainsched.stores.sql.session import Row

TOO_LARGE, NO_PROCEDURE = "1153", "1305"
_NOT_BEGUN = (1049, 1305, 1370)
"""The database or the procedure is missing, or the user may not call it."""
_NUMBERS = ("TINY", "SHORT", "LONG", "LONGLONG", "NEWDECIMAL")
_CONVERTERS: dict[Any, Any] = {
    **{getattr(FIELD_TYPE, it): int for it in _NUMBERS},
    FIELD_TYPE.DOUBLE: float,
    bool: lambda value, _: str(int(value)),
}
# The server is going away, has ended the connection or the statement, or is no longer the primary.
_FINAL = (1047, 1053, 1152, 1180, 1290, 1317, 1792, 1836, 1927, 1969, 4031)
# An answer is sent within the transaction, so one that is not read must not be waited for long.
_SETTINGS = (
    f"SET NAMES utf8mb4 COLLATE utf8mb4_bin, sql_mode = '{MODE}', autocommit = 1, "
    "completion_type = 0, sql_safe_updates = 0, sql_select_limit = 18446744073709551615, "
    "sql_big_selects = 1, innodb_lock_wait_timeout = 1, lock_wait_timeout = 2, "
    "net_write_timeout = 5, group_concat_max_len = 1073741824; "
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT @@max_allowed_packet"
)


def as_text(rows: Iterable[Sequence[Any]]) -> list[Row]:
    """Damaged text costs one row, and not each query that meets it."""
    return [
        tuple([it.decode(errors="replace") if type(it) is bytes else it for it in row])
        for row in rows
    ]


class Link:
    def __init__(self, options: dict[str, Any]) -> None:
        try:
            self.connection: Any = pymysql.connect(
                **options | {"password": options.get("password", "").encode()},
                charset="utf8mb4",
                use_unicode=False,
                conv=_CONVERTERS,
                client_flag=CLIENT.MULTI_STATEMENTS | CLIENT.FOUND_ROWS,
                autocommit=None,
                program_name="chainsched",
                connect_timeout=base.PATIENCE,
                read_timeout=base.PATIENCE,
                write_timeout=base.PATIENCE,
            )
        except (pymysql.Error, OSError) as error:
            raise Broken(str(error.args[-1])) from None
        self._limit = len(_SETTINGS) + 1
        try:
            [[(self._limit,)]] = self.send([_SETTINGS.encode()], base.PATIENCE)
        except (Broken, Refused) as error:
            self.close()
            raise Broken(str(error)) from None

    @property
    def closed(self) -> bool:
        return not self.connection.open

    def send(self, message: Sequence[bytes], patience: float) -> Answers:
        """Send its packets one after another. Only a statement that has columns answers."""
        if max(map(len, message)) >= self._limit:
            raise Refused(TOO_LARGE, f"the server's max_allowed_packet is {self._limit:,}", 0)
        self.set_patience(patience)
        answers, cursor = [], self.connection.cursor()
        try:
            for packet in message:
                cursor.execute(packet)
                while True:
                    if cursor.description:
                        answers.append(as_text(cursor.fetchall()))
                    if not cursor.nextset():
                        break
        except BaseException as error:
            raise self._failure(error, patience, packet.startswith(b"CALL")) from None
        return answers

    def set_patience(self, patience: float) -> None:
        self.connection._read_timeout = self.connection._write_timeout = patience

    def _failure(self, error: BaseException, patience: float, is_call: bool) -> BaseException:
        """An error that gets out of a procedure, as a kill does, may leave its transaction open."""
        if not isinstance(error, pymysql.Error | OSError):
            self.close()
            return error
        number, text = error.args[0], str(error.args[-1])
        if (
            is_refusal(number)
            and isinstance(error, pymysql.Error)
            and (not is_call or number in _NOT_BEGUN)
        ):
            return Refused(str(number), text, 0)
        self.close()
        is_silent = isinstance(error.__context__, TimeoutError)
        return silence(patience) if is_silent else Broken(text, was_sent=True)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.set_patience(0.1)
            self.connection.close()


def is_refusal(number: object) -> bool:
    """The driver's own errors have the numbers from 2000 to 2999, or none."""
    return type(number) is int and number // 1000 not in (0, 2) and number not in _FINAL


class MySQLLinks(Links):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        self._options = options
        self._idle: list[Link] = []

    def connect(self) -> Link:
        return Link(self._options)

    def _take_pooled(self, deadline: float) -> Link:
        return self._take_idle() or self.connect()

    def _give_to_pool(self, link: Link) -> None:
        self._empty_pool() if link.closed else self._idle.append(link)

    def _take_idle(self) -> Link | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _empty_pool(self) -> None:
        while link := self._take_idle():
            link.close()
