"""From text to its content lines, and from those to the components that they make up."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chainsched._values import near_miss, printable

TIMING = ("DTSTART", "RRULE", "RDATE", "EXDATE", "EXRULE", "RECURRENCE-ID")
_BESIDE_A_RULE = (*TIMING, "DTEND", "DURATION")

_LINE = re.compile(r'([A-Za-z][\w-]*+)((?:;(?:"[^"]*"|[^":])*+)?):(.*)', re.DOTALL)
_PARAMETER = re.compile(r';([\w-]+)=(?:"([^"]*)"|([^;]*))')
_LINE_BREAK = re.compile(r"\r{0,2}\n|\r")
# Around a bare rule a space may also part two lines, or indent one.
_NEXT_IN_RULE = re.compile(rf"(?i)\s(?=(?:{'|'.join(_BESIDE_A_RULE)})[:;])|\n(?=[A-Z-]+[:;])")


class Line(NamedTuple):
    number: int
    name: str
    parameters: dict[str, str]
    value: str

    def error(self, problem: object) -> ValueError:
        return ValueError(
            printable(f"line {self.number}: {problem}" if self.number else f"{problem}")
        )


class Component(NamedTuple):
    name: str
    lines: list[Line]
    children: list["Component"]

    def all(self, name: str) -> list[Line]:
        return [line for line in self.lines if line.name == name]

    def text(self, name: str) -> str:
        """Return the value of a line that holds text, or nothing."""
        value = next((line.value for line in self.lines if line.name == name), "")
        return re.sub(r"\\(.)", lambda it: " " if it[1] in "nN" else it[1], value)

    def find(self, name: str) -> Iterator["Component"]:
        """Yield those at the top and those in a calendar."""
        for child in self.children:
            yield from (it for it in (child, *child.children) if it.name == name)


def has_components(text: str) -> bool:
    return re.search(r"(?im)(?:^|\r)[ \t]*(?:BEGIN|END):V", text) is not None


def bare_event(text: str) -> Component:
    """Read a rule and the lines that go with it, with no BEGIN and END around them."""
    lines = []
    # A rule that lacks its "RRULE:" gets it.
    text = re.sub(r"(?i)(^|[\dZ]\s)\s*(?=[A-Z]+=)", r"\1RRULE:", text)
    for part in filter(None, map(str.strip, _NEXT_IN_RULE.split(text))):
        line = _line(0, re.sub(r"\r?\n[ \t]", "", part)) or Line(0, "RRULE", {}, part)
        if line.name not in _BESIDE_A_RULE:
            hint = (
                near_miss(line.name, TIMING) or "; for a whole event, add BEGIN:VEVENT and its END"
            )
            raise line.error(f"{line.name} does not go with a rule{hint}")
        lines.append(line)
    return Component("VEVENT", lines, [])


def components(text: str) -> Component:
    """Return one that holds all others."""
    open_ones, last = [Component("", [], [])], None
    for number, content in _unfolded(text):
        line, inner = _line(number, content), open_ones[-1]
        if line is None:
            # Some programs break a description without folding it. Only lost times matter.
            if last and last.name in TIMING:
                raise last.error(f"{last.name} goes on in line {number}; begin that with a space")
            if content.upper().startswith(TIMING):
                raise Line(number, "", {}, "").error("expected NAME:value, with all quotes closed")
        elif line.name == "BEGIN":
            open_ones.append(Component(line.value.upper(), [], []))
            inner.children.append(open_ones[-1])
        elif line.name != "END":
            inner.lines.append(line)
        elif inner.name and line.value.upper() == inner.name:
            open_ones.pop()
        else:
            lacking = f"END:{inner.name}" if inner.name else f"BEGIN:{line.value}"
            raise line.error(f"{lacking} is missing before END:{line.value}; copy the whole event")
        last = line
    if len(open_ones) > 1:
        raise ValueError(
            printable(
                f"END:{open_ones[-1].name} is missing; the text is cut off, so copy all of it"
            )
        )
    return open_ones[0]


def _unfolded(text: str) -> Iterator[tuple[int, str]]:
    lines = _LINE_BREAK.split(text)
    # Text that is pasted into code is indented as a whole, as its last END shows.
    end = next((it for it in reversed(lines) if it.lstrip()[:4].upper() == "END:"), "")
    margin = end[: len(end) - len(end.lstrip())]
    first, parts = 0, list[str]()
    for number, line in enumerate(lines, 1):
        line = line.removeprefix(margin)
        if parts and line.startswith((" ", "\t")):
            parts.append(line[1:])
        elif line.strip():
            if parts:
                yield first, "".join(parts)
            first, parts = number, [line.lstrip()]
    yield first, "".join(parts)


def _line(number: int, content: str) -> Line | None:
    if not (match := _LINE.fullmatch(content)):
        return None
    name, parameters, value = match.groups()
    found = {key.upper(): quoted or plain for key, quoted, plain in _PARAMETER.findall(parameters)}
    return Line(number, name.upper(), found, value.strip())
