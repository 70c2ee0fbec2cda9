"""What the diagram of a chain shows. The browser lays it out, as only it can measure the text."""

import re
from collections import Counter, defaultdict
from typing import Any

from attrs import frozen

Data = dict[str, Any]

MOST_ARROWS = 6
"""More side exits than this to one node would be a bundle of lines, so their nodes name it."""
URGENCY = ("failed", "suspended", "running", "waiting", "succeeded", "cancelled")


@frozen
class Way:
    start: str
    end: str
    reasons: list[str]

    @property
    def kind(self) -> str:
        return next((it for it in ("next", "error") if it in self.reasons), "exit")

    @property
    def label(self) -> str:
        words = (f"exit {it}" if it.isdecimal() else it for it in self.reasons)
        return "" if self.reasons == ["next"] else ", ".join(words)


@frozen
class Box:
    node: Data
    counts: list[tuple[str, int]]
    exits: list[Way]
    """The ways out that have no arrow: those back to the node itself, and those of a bundle."""

    @property
    def words(self) -> list[str]:
        """The name, split where a line may break though there is no space."""
        return re.split(r"(?<=[_./:])", self.node["state"])


@frozen
class Diagram:
    boxes: list[Box]
    arrows: list[Way]


def diagram_of(chain: Data) -> Diagram:
    reasons = defaultdict(list)
    for edge in chain["edges"]:
        reasons[edge["from"], edge["to"]].append(edge["on"])
    ways = [Way(start, end, on) for (start, end), on in reasons.items()]
    sideways = [way for way in ways if way.kind != "next" and way.start != way.end]
    arriving = Counter(way.end for way in sideways)
    last = {way.end: way for way in sideways}  # it keeps its arrow, or the node would float
    arrows, exits = list[Way](), defaultdict[str, list[Way]](list)
    for way in ways:
        is_crowded = way.kind != "next" and arriving[way.end] > MOST_ARROWS
        is_named = way.start == way.end or (is_crowded and way is not last[way.end])
        (exits[way.start] if is_named else arrows).append(way)
    boxes = [Box(it, _counts(chain, it["state"]), exits[it["state"]]) for it in chain["nodes"]]
    return Diagram(boxes, arrows)


def _counts(chain: Data, state: str) -> list[tuple[str, int]]:
    counts = Counter(chain["counts"].get(state))
    if state == chain["nodes"][0]["state"]:
        counts.update(chain["counts"].get(""))  # those at the entrance wait for the first node
    return [(status, counts[status]) for status in URGENCY if counts[status]]
