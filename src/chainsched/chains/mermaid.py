"""A chain as Mermaid text."""

import re

from chainsched.chains.chain import JobChain, Place
from chainsched.chains.nodes import Fork


def draw(chain: JobChain) -> str:
    names = {state: f"n{number}" for number, state in enumerate(chain.places)}
    lines = [f"{names[state]}{_shape(place)}" for state, place in chain.places.items()]
    for state, place in chain.places.items():
        here = names[state]
        if place.next_state:
            lines.append(f"{here} --> {names[place.next_state]}")
        if place.way and place.way.error_state:
            lines.append(f"{here} -. error .-> {names[place.way.error_state]}")
        for selector, target in place.exits.rows.items() if place.exits else ():
            label = _quoted(getattr(selector, "__name__", str(selector)))
            lines.append(f"{here} -. {label} .-> {names[target]}")
    return "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)


def _shape(place: Place) -> str:
    label = _quoted(place.state)
    if place.way is None:
        return f"([{label}])"
    if isinstance(place.node, Fork):
        return f"{{{{{label}}}}}"
    return f"[[{label}]]" if isinstance(place.target, JobChain) else f"[{label}]"


def _quoted(text: str) -> str:
    return '"' + re.sub(r"[^\w .-]", lambda match: f"#{ord(match[0])};", text) + '"'
