"""Where a chain's nodes and arrows go in its drawing.

Each row is a line of next states. Every other arrow keeps to the gaps between rows and columns, so
none crosses a node.
"""

from collections import Counter, defaultdict
from typing import Any

from attrs import frozen

Data = dict[str, Any]

WIDTH, HEIGHT = 164, 68
GAP_X, GAP_Y = 36, 46
MARGIN = 4
TRACKS = 3
URGENCY = ("failed", "suspended", "running", "waiting", "succeeded", "cancelled")


@frozen
class Box:
    node: Data
    x: int
    y: int
    counts: list[tuple[str, int]]


@frozen
class Arrow:
    path: str
    tip: tuple[int, int]
    kind: str
    label: str = ""
    x: int = 0
    y: int = 0
    room: int = 0
    """How many characters of the label fit."""


@frozen
class Diagram:
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int
    box_size: tuple[int, int] = (WIDTH, HEIGHT)


def lay_out(chain: Data) -> Diagram:
    cells = _cells(chain)
    ways: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edge in chain["edges"]:
        ways[edge["from"], edge["to"]].append(edge["on"])
    bent = [way for way in ways if cells[way[1]] != (cells[way[0]][0] + 1, cells[way[0]][1])]
    left = GAP_X if any(cells[end][0] == 0 for _, end in bent) else MARGIN
    boxes = {}
    for node in chain["nodes"]:
        column, row = cells[node["state"]]
        x, y = left + column * (WIDTH + GAP_X), MARGIN + row * (HEIGHT + GAP_Y)
        boxes[node["state"]] = Box(node, x, y, _counts(chain, node["state"]))

    tracks = {end: n % TRACKS for n, end in enumerate(dict.fromkeys(end for _, end in bent))}
    arrows, exits, taken = [], Counter(start for start, _ in bent), Counter[str]()
    for (start, end), reasons in ways.items():
        kind = "next" if "next" in reasons else "error" if "error" in reasons else "exit"
        a, b = boxes[start], boxes[end]
        if (start, end) in bent:
            label = "" if reasons == ["next"] else ", ".join(reasons)
            is_last = taken[start] == exits[start] - 1
            arrows.append(_bend(a, b, taken[start], is_last, tracks[end], kind, label))
            taken[start] += 1
        else:
            y = a.y + HEIGHT // 2
            arrows.append(Arrow(f"M{a.x + WIDTH} {y}H{b.x - 2}", (b.x, y), kind))
    width = max(box.x for box in boxes.values()) + WIDTH + MARGIN
    height = max(box.y + HEIGHT + (GAP_Y if taken[it] else MARGIN) for it, box in boxes.items())
    return Diagram(list(boxes.values()), arrows, width, height)


def _cells(chain: Data) -> dict[str, tuple[int, int]]:
    """Give each state a column and a row. A row starts just after the last node leading to it."""
    following = {edge["from"]: edge["to"] for edge in chain["edges"] if edge["on"] == "next"}
    sources = defaultdict(list)
    for edge in chain["edges"]:
        sources[edge["to"]].append(edge["from"])
    cells: dict[str, tuple[int, int]] = {}
    row = 0
    for node in chain["nodes"]:
        if (state := node["state"]) in cells:
            continue
        column = max((cells[it][0] + 1 for it in sources[state] if it in cells), default=0)
        while state is not None and state not in cells:
            cells[state] = (column, row)
            state, column = following.get(state), column + 1
        row += 1
    return cells


def _bend(
    start: Box, end: Box, exit: int, is_last: bool, track: int, kind: str, label: str
) -> Arrow:
    """Leave by the `exit`th place at the bottom, and come in from the left."""
    x, y = start.x + 20 + exit % TRACKS * 50, start.y + HEIGHT
    level = end.y + HEIGHT // 2 + 12
    path = f"M{x} {y}V{y + 24 + track * 7}H{end.x - 16 - track * 7}V{level}H{end.x - 2}"
    return Arrow(path, (end.x, level), kind, label, x + 5, y + 15, 20 if is_last else 7)


def _counts(chain: Data, state: str) -> list[tuple[str, int]]:
    counts = Counter(chain["counts"].get(state))
    if state == chain["nodes"][0]["state"]:
        counts.update(chain["counts"].get(""))  # those at the entrance wait for the first node
    return [(status, counts[status]) for status in URGENCY if counts[status]]
