"""`<monitor>` and `<monitor.use>`."""

import ast
from collections.abc import Iterator
from itertools import groupby
from textwrap import dedent
from typing import NamedTuple

from chainsched.config import tasks, values
from chainsched.config.part import hint
from chainsched.config.problems import Problem
from chainsched.config.sos.element import Element
from chainsched.config.sos.monitoring import (
    FUNCTIONS,
    PROCESS_AFTER,
    Monitor,
    Monitors,
    Source,
    compiled,
)
from chainsched.config.sos.script_api import OBJECTS


class Defined(NamedTuple):
    ordering: int
    monitor: Monitor


def define(element: Element, name: str | None) -> Defined:
    ordering, script = element.get("ordering", values.integer, 1), element.one("script")
    if script is None:
        element.complain("it needs a <script>")
    label = f'the monitor "{name}"' if name else "the monitor"
    return Defined(ordering, Monitor(label, _sources(script) if script else ()))


def of_job(job: Element, name: str, named: dict[str, Defined]) -> Monitors | None:
    found = []
    for element in job.all("monitor", "monitor.use"):
        if element.tag == "monitor":
            found.append(define(element, element.get("name", values.text)))
            continue
        ordering = element.get("ordering", values.integer)
        if used := element.need("monitor", element.among("monitor", named)):
            own, monitor = named[used]
            found.append(Defined(own if ordering is None else ordering, monitor))
    found.sort(key=lambda it: it.ordering)
    return Monitors(name, tuple(it.monitor for it in found)) if found else None


def _sources(script: Element) -> tuple[Source, ...]:
    language = (script.need("language", values.name) or "python").strip().lower()
    if language != "python":
        script.refuse(f'language="{language}" is not supported in a monitor: write it in "python"')
    if not script.is_sound:
        script.skip()
        return ()
    tasks.make_importable(script.origin.root)
    count, sources = len(script.blueprint.problems), tuple(_pieces(script))
    for source in sources:
        script.blueprint.problems += (
            Problem(source.file, line, f"the monitor's script: {fault}")
            for line, fault in _faults(source)
        )
    if len(script.blueprint.problems) == count:
        names = {name for source in sources for name in compiled(source).co_names}
        if names.isdisjoint(FUNCTIONS):
            script.complain(f"it defines none of {', '.join(FUNCTIONS)}")
    return sources


def _pieces(script: Element) -> Iterator[Source]:
    """Each has its own indentation, and the line numbers of its file."""
    line = script.line()
    for is_text, items in groupby(script.content("include"), lambda it: isinstance(it, str)):
        if is_text:
            text = "".join(map(str, items))
            yield Source("\n" * (line - 1) + dedent(text), script.file)
            continue
        for item in items:
            assert isinstance(item, Element)
            line = item.line()
            if found := item.included():
                yield Source(found[1].decode("utf-8-sig", "surrogateescape"), str(found[0].path))


def _faults(source: Source) -> Iterator[tuple[int | None, str]]:
    """Find what can be seen without running it."""
    try:
        compiled(source)
    except SyntaxError as error:
        yield error.lineno, error.msg
        return
    except UnicodeError:
        yield None, "it is not UTF-8; save it as that"
        return
    except (ValueError, RecursionError, MemoryError) as error:
        yield None, f"it cannot be compiled: {error}"
        return
    tree = ast.parse(source.text)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (fault := _misfit(node)):
            yield node.lineno, fault
    for it in ast.walk(tree):
        if isinstance(it, ast.Attribute) and isinstance(it.value, ast.Name):
            if it.value.id == "spooler":
                yield it.lineno, f'there is no "spooler" here; a monitor has {", ".join(OBJECTS)}'
            elif it.value.id in OBJECTS and (fault := OBJECTS[it.value.id].lacks(it.attr)):
                yield it.lineno, fault


def _misfit(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str | None:
    name, args = function.name, function.args
    if not name.startswith("spooler_"):
        return None
    if name not in FUNCTIONS:
        return f'"{name}" would never be called{hint(name, set(FUNCTIONS))}'
    given, most = int(name == PROCESS_AFTER), len(args.posonlyargs + args.args)
    fits = most - len(args.defaults) <= given and (given <= most or args.vararg)
    if isinstance(function, ast.AsyncFunctionDef) or not fits:
        return f"write def {name}({'result' * given})"
    return None
