"""A chain's outline as Mermaid text."""

import re
from typing import Any

_SHAPES = {
    "job": "[%s]",
    "chain": "[[%s]]",
    "fork": "{{%s}}",
    "wait": "[/%s/]",
    "end": "([%s])",
    "sink": "([%s])",
}


def draw(outline: dict[str, Any]) -> str:
    nodes = outline["nodes"]
    names = {node["state"]: f"n{number}" for number, node in enumerate(nodes)}
    lines = [names[it["state"]] + _SHAPES[it["kind"]] % _quoted(it["state"]) for it in nodes]
    for edge in outline["edges"]:
        arrow = "-->" if edge["on"] == "next" else f"-. {_quoted(edge['on'])} .->"
        lines.append(f"{names[edge['from']]} {arrow} {names[edge['to']]}")
    return "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)


def _quoted(text: str) -> str:
    return '"' + re.sub(r"[^\w .-]", lambda match: f"#{ord(match[0])};", text) + '"'
