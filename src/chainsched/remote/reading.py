"""From a stream of bytes to XML elements. Nothing separates commands but their own end tags."""

import re
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

MAX_SIZE = 64 * 1024

_BETWEEN = b" \t\r\n\0"
_BOM = b"\xef\xbb\xbf"
# Only enough of XML to see where an element ends; the parser judges all the rest.
_TOKEN = re.compile(
    rb"""(?P<text>[^<]+) | <!--.*?--> | <!\[CDATA\[.*?\]\]> | <\?.*?\?>
    | (?P<tag></?[A-Za-z_](?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+>)""",
    re.S | re.X,
)
_UNFINISHED = re.compile(rb"<!--.*|<!\[.*|<\?.*|<(?:!-?|/)?|</?[A-Za-z_][^<]*", re.S)
_NO_DTD = "a DTD is not accepted, and neither are entities"


class Unreadable(Exception):
    """Nothing more can be read from this stream."""


class NotXML(Unreadable):
    """It is another protocol, such as HTTP, which gets no answer."""


class Reader:
    def __init__(self) -> None:
        self._buffer = b""
        self._position = self._depth = 0

    def feed(self, data: bytes) -> Iterator[Element]:
        """Yield each command that is now complete."""
        self._buffer += data
        while (end := self._find_end()) is not None:
            document, self._buffer, self._position = self._buffer[:end], self._buffer[end:], 0
            yield _parse(document)
        if len(self._buffer) > MAX_SIZE:
            raise Unreadable(f"a command can have at most {MAX_SIZE:,} bytes")

    def close(self) -> None:
        if self._buffer.strip(_BETWEEN):
            raise Unreadable("the command has no end")

    def _find_end(self) -> int | None:
        if self._position == 0:
            self._buffer = self._buffer.lstrip(_BETWEEN).removeprefix(_BOM)
            if _BOM.startswith(self._buffer):
                return None
        while token := _TOKEN.match(self._buffer, self._position, MAX_SIZE):
            self._position = token.end()
            if tag := token["tag"]:
                self._depth += -1 if tag.startswith(b"</") else 0 if tag.endswith(b"/>") else 1
                if self._depth <= 0:
                    return self._position
            elif self._depth == 0 and (token["text"] or b"").strip():
                raise NotXML("what was sent is not XML")
        rest = self._buffer[self._position :]
        if rest and len(self._buffer) <= MAX_SIZE and not _UNFINISHED.fullmatch(rest):
            raise Unreadable(_NO_DTD if rest.startswith(b"<!") else "a tag is not well-formed")
        return None


class _Builder(TreeBuilder):
    def doctype(self, *_: object) -> NoReturn:
        raise Unreadable(_NO_DTD)


def _parse(document: bytes) -> Element:
    parser = XMLParser(target=_Builder())
    try:
        parser.feed(document)
        root: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:  # the last two for odd encodings
        raise Unreadable(f"the command is not well-formed XML: {error}") from None
    return root
